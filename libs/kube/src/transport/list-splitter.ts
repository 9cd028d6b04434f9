import { parseJson } from '#base';
import { maxObjectBytes } from './body.ts';

/** Some of a page's items. Only the last piece of a page has its metadata. */
export interface ListPiece<T = unknown> {
  items?: T[] | null;
  metadata?: { resourceVersion: string; continue?: string };
}

const [quote, backslash, comma, openArray, closeArray, openObject, closeObject] =
  Buffer.from('"\\,[]{}');

/**
 * Parses a list's JSON in pieces, since a page can be longer than the longest string. Whenever
 * `pieceBytes` have gathered, the complete items are cut out of the text, which leaves the start of
 * a shorter list. A page below that size, as most are, is never scanned and is parsed in one call.
 */
export class ListSplitter {
  readonly #pieceBytes: number;
  /** The text up to the first item, once that is found. */
  #head: Buffer = Buffer.alloc(0);
  /** The text after the head and the items that were cut out. */
  #chunks: Buffer[] = [];
  #bytes = 0;
  #scannedBytes = 0;
  #depth = 0;
  #inString = false;
  #inItems = false;

  constructor(pieceBytes = 2 * 2 ** 20) {
    this.#pieceBytes = pieceBytes;
  }

  /** Adds text, and returns a piece if one is due. Throws for invalid JSON or an oversized item. */
  push(chunk: Buffer): ListPiece | undefined {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    if (this.#bytes - this.#scannedBytes < this.#pieceBytes) return undefined;
    const text = Buffer.concat(this.#chunks);
    const { start, end } = this.#scan(text);
    if (start > 0) this.#head = Buffer.from(text.subarray(0, start));
    const rest = text.subarray(end === undefined ? start : end + 1);
    this.#chunks = [rest];
    this.#bytes = rest.length;
    this.#scannedBytes += this.#bytes - text.length;
    if (this.#bytes > maxObjectBytes) throw new Error('an item is over 64 MiB');
    if (end === undefined) return undefined;
    return { items: parseJson(`[${text.toString('utf8', start, end)}]`) as unknown[] };
  }

  /** The last piece. Throws if the text is not complete JSON. */
  end(): ListPiece {
    return parseJson(Buffer.concat([this.#head, ...this.#chunks]).toString()) as ListPiece;
  }

  /** Finds where the items start in `text`, and the last comma between two of them. */
  #scan(text: Buffer): { start: number; end: number | undefined } {
    let [depth, inString, index] = [this.#depth, this.#inString, this.#scannedBytes];
    let start = 0;
    let end: number | undefined;
    for (; index < text.length; index++) {
      const byte = text[index];
      if (byte === quote) inString = !inString;
      else if (inString) index += byte === backslash ? 1 : 0;
      else if (byte === comma) end = this.#inItems && depth === 2 ? index : end;
      else if (byte === closeArray || byte === closeObject) {
        if (--depth === 1) this.#inItems = false;
      } else if (byte === openArray || byte === openObject) {
        if (++depth === 2 && this.#head.length + start === 0 && opensItems(text, index)) {
          this.#inItems = true;
          start = index + 1;
        }
      }
    }
    [this.#depth, this.#inString, this.#scannedBytes] = [depth, inString, index];
    return { start, end };
  }
}

function opensItems(text: Buffer, index: number): boolean {
  return /"items"\s*:\s*\[$/.test(text.toString('latin1', Math.max(index - 64, 0), index + 1));
}
