import { stringifyJson } from 'coppice/kube';

/**
 * Like `stringifyJson`, for what was parsed from JSON, at any depth. The API server stores objects
 * that are nested deeper than our stack, and one tenant's must not break everyone's lists.
 */
export function toJson(value: object): string {
  try {
    return stringifyJson(value);
  } catch (error) {
    if (error instanceof RangeError) return withoutRecursion(value);
    throw error;
  }
}

function withoutRecursion(root: object): string {
  let text = '';
  /** Text to write, and containers to expand, last first. */
  const pending: (string | object)[] = [root];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    if (typeof next === 'string') {
      text += next;
      continue;
    }
    const isArray = Array.isArray(next);
    const fields = Object.entries(next) as [string, unknown][];
    const parts = fields
      .filter(([, value]) => value !== undefined)
      .flatMap(([key, value], index) => [
        (index > 0 ? ',' : '') + (isArray ? '' : `${JSON.stringify(key)}:`),
        typeof value === 'object' && value ? value : stringifyJson(value),
      ]);
    text += isArray ? '[' : '{';
    pending.push(isArray ? ']' : '}');
    for (const part of parts.reverse()) pending.push(part);
  }
  return text;
}
