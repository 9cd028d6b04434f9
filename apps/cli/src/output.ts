import { stringifyJson } from '#base';
import { Document, visit } from 'yaml';

export type Format = 'json' | 'yaml';

/** Controls, line separators, and the invisible marks that reorder text. */
const unprintable = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Escapes untrusted text for a terminal, and keeps it to one line. */
export function asText(text: string): string {
  return text.replace(unprintable, (character) =>
    character
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );
}

/** `asText` for each line. */
export const asLines = (text: string): string => text.split('\n').map(asText).join('\n');

/** Prints a warning to standard error, as kubectl does. */
export const warn = (text: string): void => console.error(`Warning: ${asText(text)}`);

/** Aligned columns, as kubectl prints them. */
export function table(headings: string[], rows: (string | number)[][]): string {
  const lines = [headings, ...rows].map((row) => row.map((cell) => asText(String(cell))));
  const widths = headings.map((_, column) =>
    lines.reduce((widest, cells) => Math.max(widest, cells[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number) => cell.padEnd(widths[column] ?? 0);
  return lines.map((cells) => cells.map(pad).join('   ').trimEnd()).join('\n');
}

/** Such as `45s`, `12m` or `3h`. */
export function age(ms: number): string {
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}

/** `age`, but in milliseconds below a second. */
export const duration = (ms: number): string => (ms < 1000 ? `${Math.round(ms)}ms` : age(ms));

/** `data` in a format whose parser gives it back exactly, with nothing unprintable left raw. */
export function serialize(data: unknown, format: Format): string {
  if (format === 'json') return asLines(stringifyJson(data, 2));
  const document = new Document(data, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_key, node) {
      // Escapes mean something only between double quotes.
      const { value } = node;
      if (typeof value === 'string' && asText(value) !== value) node.type = 'QUOTE_DOUBLE';
    },
  });
  const text = document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
  return asLines(text.trimEnd());
}

/** Prints `data` in `format`, or else what `forPeople` makes of it. */
export function print<T>(data: T, format: Format | undefined, forPeople: (data: T) => string) {
  console.log(format ? serialize(data, format) : forPeople(data));
}

/** Wraps objects in a `List`, which kubectl can read back. */
export const listOf = (items: object[]) => ({ apiVersion: 'v1', kind: 'List', items });

/** `print` for a list, which goes under `items` as kubectl's do. */
export function printItems<T>(
  items: T[],
  format: Format | undefined,
  forPeople: (items: T[]) => string,
) {
  print({ items }, format, () => forPeople(items));
}
