import { parseJson, stringifyJson } from 'coppice/kube';
import { fieldPathSteps } from 'coppice/sources';

/** What was picked from an answer, by name. */
export type ObservedFields = Record<string, string>;

const maxFieldLength = 256;

/** Strings are taken as they are and other values as JSON. What is absent or null is left out. */
export function pickFields(body: string, paths: Record<string, string>): ObservedFields {
  let document: unknown;
  try {
    document = parseJson(body);
  } catch {
    // The parser's own message would quote the answer.
    throw new Error('the answer is not JSON, so no field can be picked from it');
  }
  const picked = Object.entries(paths).flatMap(([name, path]): [string, string][] => {
    const value = fieldPathSteps(path).reduce(member, document);
    if (value === undefined || value === null) return [];
    const text = typeof value === 'string' ? value : stringifyJson(value);
    if (text.length <= maxFieldLength) return [[name, text.toWellFormed()]];
    throw new Error(`the field "${name}" is longer than ${maxFieldLength} characters`);
  });
  return Object.fromEntries(picked);
}

/** Reads only the document's own data, so a path cannot reach `constructor` or `length`. */
function member(value: unknown, key: string): unknown {
  if (typeof value !== 'object' || value === null) return undefined;
  const property = Object.getOwnPropertyDescriptor(value, key);
  return property?.enumerable ? property.value : undefined;
}
