import { isDnsLabel, messageOf, parseSelector, type KubeObject } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';

type NamespaceLabels = Readonly<Record<string, string>>;

/** Where a source's annotations send it. */
export interface SourceSelection {
  /** Whether they ask for it to be sent anywhere, as `AllowPropagate` requires. */
  readonly isExplicit: boolean;
  readonly matches: (namespaceLabels: NamespaceLabels) => boolean;
}

const { select, treeSelect, all, none } = hnc.annotations;

/** The annotations that select where copies go. */
export const selectorKeys: readonly string[] = [select, treeSelect, all, none];

/** Reads a source's selectors. One that does not parse gives an error that names it. */
export function selectionOf({ metadata }: KubeObject): SourceSelection | Error {
  const read = <T>(key: string, parse: (text: string) => T): T | undefined => {
    const text = metadata.annotations?.[key]?.trim();
    try {
      return text ? parse(text) : undefined;
    } catch (cause) {
      throw new Error(`cannot parse the annotation ${key}: ${messageOf(cause)}`, { cause });
    }
  };
  try {
    const tests = [read(select, parseSelector), read(treeSelect, parseTreeSelector)].filter(
      (test) => test !== undefined,
    );
    const [toAll = false, toNone = false] = [read(all, parseBoolean), read(none, parseBoolean)];
    return {
      isExplicit: toAll || tests.length > 0,
      matches: (labels) => !toNone && tests.every((test) => test(labels)),
    };
  } catch (error) {
    return error as Error;
  }
}

function parseTreeSelector(text: string): SourceSelection['matches'] {
  const terms = text.split(',').map((piece) => {
    const term = piece.trim();
    const name = term.replace(/^!/, '');
    if (!isDnsLabel(name)) throw new Error(`${JSON.stringify(name)} is not a namespace's name`);
    return { label: name + hnc.labels.depthSuffix, isWanted: name === term };
  });
  if (terms.filter(({ isWanted }) => isWanted).length > 1) {
    throw new Error('all of the names must match, so only one can be without "!"');
  }
  return (labels) => terms.every(({ label, isWanted }) => label in labels === isWanted);
}

/** Takes the spellings that HNC takes. */
function parseBoolean(text: string): boolean {
  if (/^(?:1|t|T|true|True|TRUE)$/.test(text)) return true;
  if (/^(?:0|f|F|false|False|FALSE)$/.test(text)) return false;
  throw new Error(`${JSON.stringify(text)} is neither "true" nor "false"`);
}
