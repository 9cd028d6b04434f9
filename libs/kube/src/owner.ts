import type { Resource } from './discovery.ts';
import { keyOf, type KubeObject } from './object.ts';

/** `object` in its owner's namespace, with the reference that makes `owner` its controller. */
export function withOwner<T extends KubeObject>(
  object: T,
  resource: Resource,
  owner: KubeObject,
): T {
  const { name, namespace, uid } = owner.metadata;
  const refuse = (why: string) => {
    const what = `${object.kind} ${JSON.stringify(keyOf(object.metadata))}`;
    return new TypeError(
      `${owner.kind} ${JSON.stringify(keyOf(owner.metadata))} cannot own ${what}: ${why}`,
    );
  };
  if (!uid) throw refuse('the owner has no uid; read it from the server first');
  if (namespace && !resource.namespaced) throw refuse('it is cluster-scoped');
  if (namespace && (object.metadata.namespace ?? namespace) !== namespace) {
    throw refuse('it is in another namespace');
  }
  // blockOwnerDeletion is left out: some clusters ask for a right on the owner's finalizers for it.
  const reference = { apiVersion: owner.apiVersion, kind: owner.kind, name, uid, controller: true };
  const others = object.metadata.ownerReferences?.filter((other) => other.uid !== uid) ?? [];
  const metadata = { ...object.metadata, ownerReferences: [...others, reference] };
  return { ...object, metadata: { ...metadata, namespace: namespace ?? metadata.namespace } };
}
