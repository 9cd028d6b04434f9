import { isDeepStrictEqual } from 'node:util';
import { parseJson, type FieldSet } from 'coppice/kube';

type Fields = Record<string, unknown>;

const isObject = (value: unknown): value is Fields => typeof value === 'object' && value !== null;
const isEmpty = (value: unknown) =>
  value === undefined || value === null || (isObject(value) && Object.keys(value).length === 0);

/**
 * Whether all that was `applied` is still in force in the `stored` object. It goes by `owned`, the
 * applier's managed fields, and not by values: whoever changes or removes a field takes it from the
 * applier, while a default or a mutating webhook does not. Both objects are plain JSON.
 */
export function isStillApplied(
  applied: unknown,
  stored: unknown,
  owned: FieldSet | undefined,
): boolean {
  if (!owned) return isEmpty(applied) && (applied === null || contains(stored, applied));
  if (!isObject(applied)) return true;
  // This is a value that is owned as a whole, or else one of which every part has been taken.
  if (Object.keys(owned).every((key) => key === '.')) return contains(stored, applied);
  if (Array.isArray(applied)) return applied.every((item) => isItemApplied(item, stored, owned));
  return Object.entries(applied).every(([name, value]) =>
    isStillApplied(value, isObject(stored) ? stored[name] : undefined, owned[`f:${name}`]),
  );
}

/** An item of a list is known by its value (`v:`), or by its key fields (`k:`). */
function isItemApplied(item: unknown, stored: unknown, owned: FieldSet): boolean {
  const storedItems = Array.isArray(stored) ? (stored as unknown[]) : [];
  return Object.entries(owned).some(([entry, fields]) => {
    if (entry === '.') return false;
    const key = parseJson(entry.slice(2));
    if (entry.startsWith('v:')) return isDeepStrictEqual(key, item);
    // A key field that the item leaves out, such as a port's protocol, has its default here.
    if (!isObject(item) || !contains({ ...(key as Fields), ...item }, key)) return false;
    const storedItem = storedItems.find((it) => contains(it, key));
    return isStillApplied(item, storedItem, fields);
  });
}

/** Whether `whole` has every value that `part` has. Lists must be of one length. */
function contains(whole: unknown, part: unknown): boolean {
  // The server leaves out a field that has its zero value.
  if (!isObject(part)) return part === null || whole === part || (whole === undefined && !part);
  if (!isObject(whole)) return isEmpty(part);
  if (Array.isArray(part) && whole.length !== part.length) return false;
  return Object.entries(part).every(([name, value]) => contains(whole[name], value));
}
