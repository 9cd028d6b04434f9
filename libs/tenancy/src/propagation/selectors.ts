import { isDnsLabel, messageOf, parseSelector, type KubeObject } from 'coppice/kube';
import { hnc } from '../hnc/index.ts';

type NamespaceLabels = Readonly<Record<string, string>>;

/** Where a source's annotations send it. */
export interface SourceSelection {
  /** Whether they ask for it to be sent anywhere, as `AllowPropagate` requires. */
  readonly isExplicit: boolean;
  /** Whether they keep it where it is. */
  readonly isNone: boolean;
  readonly matches: (namespaceLabels: NamespaceLabels) => boolean;
}

const { select, treeSelect, all, none } = hnc.annotations;

/** The annotations that select where copies go. */
export const selectorKeys: readonly string[] = [select, treeSelect, all, none];

/** The most characters, and the most terms and values, in one selector. */
const selectorLimits = { characters: 4096, terms: 256 } as const;

/** Reads a source's selectors. One that is too large or does not parse gives an error that names it. */
export function selectionOf({ metadata }: Pick<KubeObject, 'metadata'>): SourceSelection | Error {
  const read = <T>(key: string, parse: (text: string) => T): T | undefined => {
    const text = metadata.annotations?.[key]?.trim();
    try {
      return text ? parse(withinLimits(text)) : undefined;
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
      isNone: toNone,
      matches: (labels) => !toNone && tests.every((test) => test(labels)),
    };
  } catch (error) {
    return error as Error;
  }
}

function withinLimits(text: string): string {
  const { characters, terms } = selectorLimits;
  const advice = 'label the namespaces, and select on that label';
  if (text.length > characters) {
    throw new Error(`it has ${text.length} characters, and the limit is ${characters}; ${advice}`);
  }
  const count = text.split(',').length;
  if (count <= terms) return text;
  throw new Error(`it has ${count} terms and values, and the limit is ${terms}; ${advice}`);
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
