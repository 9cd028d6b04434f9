import { parseJson } from '#base';
import { maxObjectBytes } from './body.ts';

/** The last piece of a page: its metadata, and the items that no earlier piece had. */
export interface ListPiece {
  items?: unknown[] | null;
  /** A Table's items. */
  rows?: unknown[] | null;
  metadata?: { resourceVersion: string; continue?: string };
}

const [quote, backslash, comma, openArray, closeArray, openObject, closeObject] =
  Buffer.from('"\\,[]{}');

const empty = Buffer.alloc(0);

/**
 * Parses a list's JSON in pieces, since a page can be longer than the longest string. The complete
 * items are cut out of the text so far, which leaves the start of a shorter list.
 */
export class ListSplitter {
  /** The text up to the first item, once that is found. */
  #head: Buffer = empty;
  /** The text after the head and the items that were cut out. */
  #rest: Buffer = empty;
  /** One past the end of the rest, if that ends in the middle of an escape. */
  #scannedBytes = 0;
  #depth = 0;
  #inString = false;
  #inItems = false;

  /** Adds text, and returns the items that it completes. Throws for an invalid or oversized one. */
  push(bytes: Buffer): unknown[] {
    const text = Buffer.concat([this.#rest, bytes]);
    const { start, end } = this.#scan(text);
    if (start > 0) this.#head = Buffer.from(text.subarray(0, start));
    this.#rest = text.subarray(end === undefined ? start : end + 1);
    this.#scannedBytes -= text.length - this.#rest.length;
    if (this.#rest.length > maxObjectBytes) throw new Error('an item is over 64 MiB');
    if (end === undefined) return [];
    return parseJson(`[${text.toString('utf8', start, end)}]`) as unknown[];
  }

  /** Adds the last of the text, and returns what is left. Throws if that is not complete JSON. */
  end(bytes: Buffer): ListPiece {
    const isWhole = this.#head.length + this.#rest.length === 0;
    const text = isWhole ? bytes : Buffer.concat([this.#head, this.#rest, bytes]);
    return parseJson(text.toString()) as ListPiece;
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
  return /"(items|rows)"\s*:\s*\[$/.test(
    text.toString('latin1', Math.max(index - 64, 0), index + 1),
  );
}
