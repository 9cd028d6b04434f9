import { isDeepStrictEqual } from 'node:util';
import { kubernetesYaml } from '#base';
import { isCollection, LineCounter, parseAllDocuments, visit, type Document } from 'yaml';
import { valueAt } from './workloads.ts';
import { applySplices, DocumentText, type Edit } from './yaml-edits.ts';

const oneAfterAnother =
  'an object follows another; put a line with --- before each, or all in a List';
const unrendered = 'a key is not text; if this is a template, render it first';

const maxAliasCount = 10_000;

/** Each round undoes one level of aliases. */
const maxRounds = 32;

/** A file of YAML or JSON documents. */
export class ManifestFile {
  readonly name: string;
  /** It ends with a newline, unless it is empty. */
  readonly text: string;
  /** One for each document. */
  readonly values: unknown[];
  readonly #documents: Document.Parsed[];

  /** Throws an error that names the line if `text` cannot be parsed. */
  constructor(name: string, text: string) {
    // Kubernetes takes that for the end of a line, and the parser does not.
    if (/\r[^\r\n]/.test(text))
      throw new Error('a line ends with CR alone; save it with LF or CRLF');
    const lineCounter = new LineCounter();
    this.name = name;
    this.text = text === '' || text.endsWith('\n') ? text : text + (/\r\n/.exec(text)?.[0] ?? '\n');
    this.#documents = parseAllDocuments(this.text, { ...kubernetesYaml, lineCounter });
    const [error] = this.#documents.flatMap(({ errors }) => errors);
    const faultAt = (position: number, why: string) =>
      new Error(`line ${lineCounter.linePos(position).line}: ${why}`);
    if (error) {
      const isJsonStream = error.message.includes('flow-map-start at node end');
      throw faultAt(error.pos[0], isJsonStream ? oneAfterAnother : error.message);
    }
    for (const document of this.#documents) {
      visit(document, {
        Pair(_, { key }) {
          if (isCollection(key)) throw faultAt(key.range?.[0] ?? 0, unrendered);
        },
      });
    }
    this.values = this.#documents.map((document): unknown => document.toJS({ maxAliasCount }));
  }

  /**
   * The text with the edits of each document made, and every other byte as it was, but that an
   * alias is written out where only one of its uses changes. Throws, rather than give text that
   * means anything else.
   */
  edited(edits: Edit[][]): string {
    const { text, values } = this.#spliced(edits, maxRounds);
    const expected = this.values.map((value, index) => withEdits(value, edits[index] ?? []));
    if (isDeepStrictEqual(values, expected)) return text;
    throw new Error(
      'its layout cannot be edited safely; pass it through `kubectl kustomize` first',
    );
  }

  #spliced(edits: Edit[][], rounds: number): ManifestFile {
    const splices = this.#documents.flatMap((document, index) => {
      const text = new DocumentText(this.text, document);
      return edits[index]?.flatMap((edit) => text.splicesFor(edit)) ?? [];
    });
    if (splices.length === 0 || rounds === 0) return this;
    const expansions = splices.filter(({ isExpansion }) => isExpansion);
    const isLast = expansions.length === 0;
    const next = new ManifestFile(
      this.name,
      applySplices(this.text, isLast ? splices : expansions),
    );
    return isLast ? next : next.#spliced(edits, rounds - 1);
  }
}

/** Copies along each path, since aliases make values share their parts. */
function withEdits(root: unknown, edits: Edit[]): unknown {
  // An item that is added at the start of a list moves those that other edits count.
  const ordered = edits.toSorted((a, b) => b.path.length - a.path.length);
  return ordered.reduce((value, edit) => {
    if ('set' in edit) return withValue(value, edit.path, edit.set);
    const items = valueAt(value, edit.path) as unknown[];
    const all = edit.at === 'start' ? [...edit.add, ...items] : [...items, ...edit.add];
    return withValue(value, edit.path, all);
  }, root);
}

function withValue(holder: unknown, [step, ...rest]: Edit['path'], value: unknown): unknown {
  if (step === undefined) return value;
  const child = withValue(valueAt(holder, [step]), rest, value);
  return Array.isArray(holder)
    ? holder.with(Number(step), child)
    : { ...(holder as object), [step]: child };
}
