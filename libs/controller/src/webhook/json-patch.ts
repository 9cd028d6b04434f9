import { isRecord, pointerStep } from '#base';

/** One operation of a JSON Patch (RFC 6902). */
export type PatchOperation =
  { op: 'add' | 'replace'; path: string; value: unknown } | { op: 'remove'; path: string };

/** The patch from one JSON value to another. A list whose length changes is replaced whole. */
export function diff(before: unknown, after: unknown, path = ''): PatchOperation[] {
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    return after.flatMap((item, index) => diff(before[index], item, `${path}/${index}`));
  }
  if (!isRecord(before) || !isRecord(after)) {
    return before === after ? [] : [{ op: 'replace', path, value: after }];
  }
  return Object.keys({ ...before, ...after }).flatMap((key): PatchOperation[] => {
    const inner = path + pointerStep(key);
    if (!Object.hasOwn(after, key)) return [{ op: 'remove', path: inner }];
    if (!Object.hasOwn(before, key)) return [{ op: 'add', path: inner, value: after[key] }];
    return diff(before[key], after[key], inner);
  });
}
