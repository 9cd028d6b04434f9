import type { FieldSet, KubeObject, ManagedFieldsEntry } from 'coppice/kube';

/** Who has written a copy. Nobody owns a field that admission added or the server assigned. */
export interface FieldOwners {
  readonly ours: readonly FieldSet[];
  readonly others: readonly FieldSet[];
}

/** They fill in a copy's volume, node and the like, which is no drift. */
const controlPlane = ['kube-controller-manager', 'kube-scheduler'];

/** Sorts an object's writers by whether `isOurs`. Those of its status, and Kubernetes, are left out. */
export function fieldOwnersOf(
  { metadata }: KubeObject,
  isOurs: (manager: string) => boolean,
): FieldOwners {
  const entries = (metadata.managedFields ?? []).filter(
    ({ manager = '', subresource }) => subresource !== 'status' && !controlPlane.includes(manager),
  );
  const { ours = [], others = [] } = Object.groupBy(entries, ({ manager = '' }) =>
    isOurs(manager) ? 'ours' : 'others',
  );
  const fieldsOf = ({ fieldsV1 }: ManagedFieldsEntry) => fieldsV1 ?? {};
  return { ours: ours.map(fieldsOf), others: others.map(fieldsOf) };
}

/** The owners of one field of a map, and of what is in it. */
export function ownersAt({ ours, others }: FieldOwners, key: string): FieldOwners {
  const inside = (sets: readonly FieldSet[]) =>
    sets.map((set) => set[`f:${key}`]).filter((set) => set !== undefined);
  return { ours: inside(ours), others: inside(others) };
}

/** Whether we own a map key by key, and not as one value. */
export function ownsByKey({ ours }: FieldOwners): boolean {
  return ours.some((set) => Object.keys(set).some((key) => key.startsWith('f:')));
}

/** Whether all of `value`, which we wrote, is still ours, and nobody has added to it. */
export function ownsAllOf(owners: FieldOwners, value: unknown): boolean {
  if (owners.others.length > 0) return false;
  const [set, ...more] = owners.ours;
  return set ? more.length > 0 || covers(set, value) : isEmpty(value);
}

function covers(set: FieldSet, value: unknown): boolean {
  const keys = Object.keys(set).filter((key) => key !== '.');
  // A value that is owned as a whole has no keys. One that was emptied has only the dot.
  if (keys.length === 0) return !('.' in set) || isEmpty(value);
  if (Array.isArray(value)) return keys.length >= value.length;
  return Object.entries(value ?? {}).every(([key, field]) => {
    const inside = set[`f:${key}`];
    return inside ? covers(inside, field) : isEmpty(field);
  });
}

function isEmpty(value: unknown): boolean {
  return typeof value === 'object' && Object.values(value ?? {}).every(isEmpty);
}
