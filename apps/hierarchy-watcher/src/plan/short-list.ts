const shown = 5;

/** A list for a message, cut short if it is long. */
export function shortList(items: readonly string[]): string {
  const rest = items.length > shown ? ` and ${items.length - shown} more` : '';
  return items.slice(0, shown).join(', ') + rest;
}
