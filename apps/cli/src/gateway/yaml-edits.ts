// Changes YAML or JSON by splicing its text. A parser's round trip would respell what it did not
// change, and not always to the same effect: to Kubernetes, 0644 is not 644.
import { stringifyJson } from '#base';
import { isAlias, isCollection, isMap, isScalar, isSeq, stringify, visit } from 'yaml';
import type { Document, ParsedNode, Pair, YAMLMap, YAMLSeq } from 'yaml';

export type Path = readonly (string | number)[];

/** A change to a document. All but the last step of its path must exist. */
export type Edit =
  /** Sets a key of a map, or replaces an item of a list. */
  | { path: Path; set: unknown }
  /** Adds items to a list that has some. */
  | { path: Path; add: unknown[]; at: 'start' | 'end' };

/** Replaces the text from `start` up to `end`. */
export interface Splice {
  start: number;
  end: number;
  text: string;
  /** Of two insertions at one place, the deeper one comes first. */
  depth?: number;
  /** It only writes out what an alias stands for, so the edit must then be made again. */
  isExpansion?: boolean;
}

type Entry = Pair<ParsedNode, ParsedNode | null>;
type Collection = YAMLMap.Parsed | YAMLSeq.Parsed;

/** Applies splices that do not overlap. One that is repeated counts once. */
export function applySplices(source: string, splices: Splice[]): string {
  const newline = /\r?\n/.exec(source)?.[0] ?? '\n';
  const distinct = new Map(splices.map((it) => [`${it.start} ${it.text}`, it]));
  const ordered = [...distinct.values()].sort(
    (a, b) => a.start - b.start || (b.depth ?? 0) - (a.depth ?? 0),
  );
  let [result, position] = ['', 0];
  for (const { start, end, text } of ordered) {
    result += source.slice(position, start) + text.replaceAll('\n', newline);
    position = end;
  }
  return result + source.slice(position);
}

/** Finds the splices for edits of one document, in a source that ends with a newline. */
export class DocumentText {
  readonly #source: string;
  readonly #document: Document.Parsed;

  constructor(source: string, document: Document.Parsed) {
    this.#source = source;
    this.#document = document;
  }

  /** If the path leads through something that an alias shares, they only undo that sharing. */
  splicesFor(edit: Edit): Splice[] {
    let node = this.#document.contents;
    const steps = 'set' in edit ? edit.path.slice(0, -1) : edit.path;
    for (const step of steps) {
      const expansions = this.#unshare(node);
      if (expansions.length > 0) return expansions;
      if (isMap(node) && !entryOf(node, step)) return this.#copyMerged(node, String(step));
      node = childOf(node, step);
    }
    const replaced = 'set' in edit ? childOf(node, edit.path.at(-1) ?? '') : null;
    const expansions = [node, replaced].flatMap((it) => this.#unshare(it));
    if (expansions.length > 0) return expansions;
    return this.#change(node, edit).map((it) => ({
      ...it,
      depth: steps.length + (replaced ? 1 : 0),
    }));
  }

  #change(node: ParsedNode | null, edit: Edit): Splice[] {
    const last = edit.path.at(-1) ?? '';
    if ('add' in edit && isSeq(node)) return [this.#addItems(node, edit.add, edit.at)];
    if ('set' in edit && isCollection(node)) {
      const old = childOf(node, last);
      if (old && (node.flow || isSeq(node))) return [this.#replace(old, edit.set)];
      if (isMap(node)) return this.#setKey(node, String(last), edit.set);
    }
    throw new Error(`cannot change ${edit.path.join('.')}`);
  }

  #setKey(map: YAMLMap.Parsed, key: string, value: unknown): Splice[] {
    const old = entryOf(map, key)?.value;
    if (!old) {
      if (!map.flow) return [this.#addLines(map, blockOf({ [key]: value }))];
      return [this.#addToFlow(map, (indent) => [`"${key}": ${stringifyJson(value, indent)}`])];
    }
    const [start, end] = old.range;
    const spaces = / *$/.exec(this.#source.slice(this.#lineStart(start), start))?.[0].length ?? 0;
    const lines = indented(blockOf(value), this.#columnOf(map));
    if (typeof value !== 'object') {
      const text = start === end ? ` ${stringifyJson(value)} ` : stringifyJson(value);
      return [{ start, end, text: this.#source[end - 1] === '\n' ? `${text}\n` : text }];
    }
    // What is there is empty, such as `[]`, and a comment may follow it.
    const lineEnd = this.#lineEnd(end);
    const rest = this.#source.slice(end, lineEnd).replace(/\r\n$/, '\n');
    const gap = rest.startsWith('#') ? ' ' : '';
    const text = gap + rest + indented(lines, 2);
    return [{ start: start - spaces, end: lineEnd, text }];
  }

  #replace(node: ParsedNode, value: unknown): Splice {
    const [start, end] = [node.range[0], endOf(node)];
    const isBlock = isCollection(node) && !node.flow;
    const text = isBlock
      ? indented(blockOf(value), this.#columnOf(node)).trim()
      : (start === end ? ' ' : '') + stringifyJson(value);
    return { start, end, text: this.#source[end - 1] === '\n' ? `${text}\n` : text };
  }

  #addItems(list: YAMLSeq.Parsed, items: unknown[], at: 'start' | 'end'): Splice {
    if (list.flow) {
      return this.#addToFlow(list, (indent) => items.map((it) => stringifyJson(it, indent)), at);
    }
    if (at === 'end') return this.#addLines(list, blockOf(items));
    let start = this.#lineStart(list.range[0]);
    // A comment above the first item stays with it.
    while (/^\s*#/.test(this.#source.slice(this.#lineStart(start - 1), start))) {
      start = this.#lineStart(start - 1);
    }
    return { start, end: start, text: indented(blockOf(items), this.#columnOf(list)) };
  }

  /** Adds to the end of a block collection. */
  #addLines(collection: Collection, lines: string): Splice {
    const start = this.#lineEnd(endOf(collection));
    return { start, end: start, text: indented(lines, this.#columnOf(collection)) };
  }

  /** Adds to a flow collection that is not empty, as JSON, on as many lines as its layout suggests. */
  #addToFlow(
    collection: Collection,
    render: (indent?: number) => string[],
    at: 'start' | 'end' = 'end',
  ): Splice {
    const opened = collection.range[0] + 1;
    const gap = /^\r?(\n[ \t]*)/.exec(this.#source.slice(opened, opened + 256))?.[1];
    const separator = `,${gap ?? ' '}`;
    const items = render(gap ? 2 : undefined).map((it) => it.replaceAll('\n', gap ?? ''));
    if (at === 'start') {
      return { start: opened, end: opened, text: `${gap ?? ''}${items.join(separator)},` };
    }
    const start = endOf(lastChildOf(collection) ?? collection);
    return { start, end: start, text: separator + items.join(separator) };
  }

  /** Writes out `node` if it is an alias, or else each alias of it. */
  #unshare(node: ParsedNode | null): Splice[] {
    const aliases: ParsedNode[] = isAlias(node) ? [node] : [];
    if (node?.anchor) {
      visit(this.#document, {
        Alias: (_, alias) => {
          if (alias.resolve(this.#document) === node) aliases.push(alias as ParsedNode);
        },
      });
    }
    return aliases.map((alias) => {
      const [start, end] = alias.range;
      return { start, end, text: this.#flowTextOf(alias), isExpansion: true };
    });
  }

  /** Gives a map its own copy of a key that it has through `<<`. */
  #copyMerged(map: YAMLMap.Parsed, key: string): Splice[] {
    const entry = `${key}: ${this.#flowTextOf(this.#findMerged(map, key))}`;
    const splice = map.flow
      ? this.#addToFlow(map, () => [entry])
      : this.#addLines(map, `${entry}\n`);
    return [{ ...splice, depth: this.#columnOf(map), isExpansion: true }];
  }

  #findMerged(given: unknown, key: string): unknown {
    const node = isAlias(given) ? given.resolve(this.#document) : given;
    if (isSeq(node)) return node.items.map((it) => this.#findMerged(it, key)).find(Boolean);
    if (!isMap(node)) return undefined;
    const map = node as YAMLMap.Parsed;
    return entryOf(map, key)?.value ?? this.#findMerged(entryOf(map, '<<')?.value, key);
  }

  /** A node on one line, with each number spelt as it was. */
  #flowTextOf(node: unknown): string {
    const textOf = (child: unknown) => this.#flowTextOf(child);
    if (isAlias(node)) return textOf(node.resolve(this.#document));
    if (isSeq(node)) return `[${node.items.map(textOf).join(', ')}]`;
    if (isMap(node)) {
      return `{${node.items.map(({ key, value }) => `${textOf(key)}: ${textOf(value)}`).join(', ')}}`;
    }
    if (!isScalar(node) || node.value === null) return 'null';
    const source = node.source ?? '';
    const isWord = node.type === 'PLAIN' && !node.tag && /^[\w.+-]+$/.test(source);
    return typeof node.value === 'string' && !isWord ? JSON.stringify(node.value) : source;
  }

  #lineStart(position: number): number {
    return position <= 0 ? 0 : this.#source.lastIndexOf('\n', position - 1) + 1;
  }

  /** The start of the next line, unless `position` is the start of one. */
  #lineEnd(position: number): number {
    return this.#source.indexOf('\n', position - 1) + 1;
  }

  #columnOf({ range: [start] }: ParsedNode): number {
    return start - this.#lineStart(start);
  }
}

/** As in Kubernetes, the last of two equal keys counts. */
const entryOf = (map: YAMLMap.Parsed, key: string | number): Entry | undefined =>
  map.items.findLast((entry) => isScalar(entry.key) && entry.key.source === key);

function childOf(node: ParsedNode | null, step: string | number): ParsedNode | null {
  if (isMap(node)) return entryOf(node, step)?.value ?? null;
  return isSeq(node) ? (node.items[Number(step)] ?? null) : null;
}

function lastChildOf(collection: Collection): ParsedNode | undefined {
  if (isSeq(collection)) return collection.items.at(-1);
  const last = collection.items.at(-1);
  return last?.value ?? last?.key;
}

/** Where a node's own text ends, before any comment or empty line. */
function endOf(node: ParsedNode): number {
  const last = isCollection(node) && !node.flow ? lastChildOf(node) : undefined;
  return last ? endOf(last) : node.range[1];
}

const blockOf = (value: unknown) =>
  stringify(value, { compat: 'yaml-1.1', lineWidth: 0, aliasDuplicateObjects: false });

const indented = (lines: string, columns: number) => lines.replace(/^(?=.)/gm, ' '.repeat(columns));
