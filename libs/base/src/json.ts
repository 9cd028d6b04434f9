import { randomUUID } from 'node:crypto';
import type { ZodType } from 'zod';

declare const JSON: typeof globalThis.JSON & { rawJSON(text: string): unknown };

/** No integer with fewer digits is beyond `Number.MAX_SAFE_INTEGER`. */
const unsafeDigits = 16;
/** Starts the string that stands in for a large integer while `JSON.parse` runs. */
const marker = randomUUID();

/**
 * Like `JSON.parse`, but an int64 outside a number's safe range, ±(2^53 − 1), becomes a `bigint`.
 * Every other value is as `JSON.parse` gives it. Throws a `SyntaxError` for invalid JSON.
 */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  return mayHaveLargeInteger(text) ? parseExactly(text) : value;
}

/**
 * Like `JSON.stringify`, but a `bigint` is written as an integer, where that would throw. `indent`
 * is the number of spaces for each level.
 */
export function stringifyJson(value: unknown, indent?: number): string {
  // A program may have given bigints a `toJSON`, usually one that makes strings of them.
  if (!('toJSON' in BigInt.prototype)) {
    try {
      return JSON.stringify(value, undefined, indent);
    } catch {
      // A replacer is several times slower, so it is the second try. Any other fault throws again.
    }
  }
  return JSON.stringify(value, writeBigInt, indent);
}

/** A deep copy of `value` as it would be read back: with no `undefined`, and no small `bigint`. */
export function throughJson(value: unknown): unknown {
  return parseJson(stringifyJson(value));
}

/** Gives nothing if `text` is missing, is not JSON or does not fit `schema`. */
export function tryParseJson<T>(schema: ZodType<T>, text: string | undefined): T | undefined {
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Whether a JSON value is an object, and so neither a list nor `null`. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A field's name as one step of a JSON Pointer (RFC 6901). */
export function pointerStep(field: string): string {
  return `/${field.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

function writeBigInt(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key];
  return typeof original === 'bigint' ? JSON.rawJSON(String(original)) : value;
}

/** Looks at every 16th character only, since a long run of digits must cover one of them. */
function mayHaveLargeInteger(text: string): boolean {
  for (let index = unsafeDigits - 1; index < text.length; index += unsafeDigits) {
    if (!isDigit(text, index)) continue;
    let start = index;
    while (isDigit(text, start - 1)) start--;
    while (isDigit(text, index)) index++;
    if (index - start >= unsafeDigits && !/["\w.]/.test(text.charAt(start - 1))) return true;
  }
  return false;
}

function isDigit(text: string, index: number): boolean {
  const code = text.charCodeAt(index);
  return code >= 48 && code <= 57;
}

/**
 * `text` is valid JSON. A reviver would be simpler, but it recurses, and the API server stores
 * objects that are nested deeper than our stack.
 */
function parseExactly(text: string): unknown {
  let inString = false;
  const marked = text.replace(/\\["\\]|"|[-\d][-+.\deE]{15}[-+.\deE]*/g, (token) => {
    if (token === '"') inString = !inString;
    return !inString && isLargeInt64(token) ? `"${marker}${token}"` : token;
  });
  const root = { value: JSON.parse(marked) as unknown };
  const pending: Record<string, unknown>[] = [root];
  for (let holder = pending.pop(); holder; holder = pending.pop()) {
    for (const [key, field] of Object.entries(holder)) {
      if (typeof field === 'object' && field) pending.push(field as Record<string, unknown>);
      else if (typeof field === 'string' && field.startsWith(marker))
        holder[key] = BigInt(field.slice(marker.length));
    }
  }
  return root.value;
}

/** To the API server an integer beyond int64 is a float, so it stays a number here. */
function isLargeInt64(token: string): boolean {
  if (!/^-?\d{16,19}$/.test(token) || Number.isSafeInteger(Number(token))) return false;
  return BigInt.asIntN(64, BigInt(token)) === BigInt(token);
}
