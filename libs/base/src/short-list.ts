/** A list for a message, cut short if it is long: `a, b and 3 more`, or `a; b; and 3 more`. */
export function shortList(items: readonly string[], { shown = 5, separator = ', ' } = {}): string {
  const named = items.slice(0, shown).join(separator);
  if (items.length <= shown) return named;
  return `${named}${separator === ', ' ? ' ' : separator}and ${items.length - shown} more`;
}
