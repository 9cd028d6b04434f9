import type { KubeClient } from './client.ts';
import { ConflictError, ForbiddenError } from './errors.ts';
import { controllerOf, keyOf, type KubeObject } from './object.ts';
import type { ApplyOptions, CreateOptions } from './options.ts';
import { isRestoredFor, wasMadeFor, withOwnerMark } from './owner-mark.ts';

/** A write with an `owner` was not sent: the object is somebody else's, or the owner is going. */
export class OwnershipError extends ConflictError {}

/** An object that changes between every read and its apply is left to the caller's own retry. */
const maxAttempts = 5;

const describe = (object: KubeObject) => `${object.kind} ${JSON.stringify(keyOf(object.metadata))}`;

/** Creates `object` with `owner` as its controller. */
export async function createOwned<T extends KubeObject>(
  client: KubeClient,
  given: T,
  { owner, ...options }: CreateOptions & { owner: KubeObject },
): Promise<T> {
  const object = await inOwnersNamespace(client, given, owner);
  await assertOwnerIsCurrent(client, object, owner, options);
  return withNewOwner(object, owner, (it) => client.create(it, options));
}

/**
 * Applies `object` with `owner` as its controller. The decision is made on a read, which may come
 * from a cache, and what was read is the write's precondition.
 */
export async function applyOwned<T extends KubeObject>(
  client: KubeClient,
  given: T,
  options: ApplyOptions & { owner: KubeObject },
): Promise<T> {
  const { createOnly, signal } = options;
  const object = await inOwnersNamespace(client, given, options.owner);
  if (createOnly) {
    return applyOver(client, object, undefined, options).catch(async (error: unknown) => {
      if (error instanceof ConflictError && !(error instanceof OwnershipError)) {
        const existing = await client.find(object, object.metadata, { metadataOnly: true, signal });
        await takeBack(client, object, existing, options);
      }
      throw error;
    });
  }
  for (let attempt = 1; ; attempt++) {
    const reader = attempt === 1 ? client : client.with({});
    const existing = await reader.find(object, object.metadata, { metadataOnly: true, signal });
    try {
      const restored = await takeBack(client, object, existing, options);
      return await applyOver(client, object, restored ?? existing, options);
    } catch (error) {
      const isFinal = attempt === maxAttempts || (attempt > 1 && error instanceof OwnershipError);
      if (isFinal || !mayBeStaleRead(error, object)) throw error;
    }
  }
}

/**
 * Gives a restored object its owner again, and changes nothing else. Resolves with the object if it
 * did. Only the server can tell, since a cache drops the managed fields.
 */
async function takeBack(
  client: KubeClient,
  object: KubeObject,
  existing: KubeObject | undefined,
  {
    owner,
    signal,
    dryRun,
    fieldManager = client.fieldManager,
  }: ApplyOptions & { owner: KubeObject },
): Promise<KubeObject | undefined> {
  if (!existing || !wasMadeFor(existing, owner) || owner.metadata.deletionTimestamp)
    return undefined;
  const stored = await client
    .with({})
    .find(object, object.metadata, { metadataOnly: true, signal });
  if (!stored || !isRestoredFor(stored, owner, fieldManager)) return undefined;
  await assertOwnerIsCurrent(client, object, owner, { signal });
  return withNewOwner<KubeObject>(
    stored,
    owner,
    ({ metadata: { resourceVersion, ownerReferences } }) =>
      client.patch(
        object,
        { metadata: { resourceVersion, ownerReferences } },
        { signal, dryRun, fieldManager },
      ),
  );
}

async function applyOver<T extends KubeObject>(
  client: KubeClient,
  object: T,
  existing: KubeObject | undefined,
  { owner, adopt, ...options }: ApplyOptions & { owner: KubeObject },
): Promise<T> {
  if (!existing) {
    await assertOwnerIsCurrent(client, object, owner, options);
    return withNewOwner(object, owner, (it) => client.apply(it, { ...options, createOnly: true }));
  }
  const { uid = existing.metadata.uid, resourceVersion = existing.metadata.resourceVersion } =
    object.metadata;
  const ifUnchanged = { ...object, metadata: { ...object.metadata, uid, resourceVersion } };
  const reference = existing.metadata.ownerReferences?.find((it) => it.uid === owner.metadata.uid);
  if (reference)
    return client.apply(withOwner(ifUnchanged, owner, reference.blockOwnerDeletion), options);

  const controller = controllerOf(existing);
  if (controller) {
    const which = controller.name === owner.metadata.name ? 'another ' : '';
    const why = `it belongs to ${which}${controller.kind} ${JSON.stringify(controller.name)}`;
    throw refusal(object, owner, why);
  }
  if (owner.metadata.deletionTimestamp) {
    // A finalizer may still change what the deletion has orphaned, but must not take it back.
    if (isWrittenBy(existing, options.fieldManager ?? client.fieldManager))
      return client.apply(ifUnchanged, options);
    throw refusal(object, owner, 'it already exists, and the owner is being deleted');
  }
  if (!adopt) {
    const why = 'it already exists and has no owner; delete or rename it, or apply with `adopt`';
    throw refusal(object, owner, why);
  }
  await assertOwnerIsCurrent(client, object, owner, options);
  return withNewOwner(ifUnchanged, owner, (it) => client.apply(it, options));
}

/** Whether a conflict came from our precondition, and not from the caller's or from a field. */
function mayBeStaleRead(error: unknown, object: KubeObject): boolean {
  if (error instanceof OwnershipError) return true;
  if (!(error instanceof ConflictError) || error.details.causes?.length) return false;
  return object.metadata.resourceVersion === undefined;
}

/**
 * Asks the server, since a cached owner can look alive while the garbage collector is at work on
 * its dependents. A caller that knows of the deletion, as a finalizer does, may go on.
 */
async function assertOwnerIsCurrent(
  client: KubeClient,
  object: KubeObject,
  owner: KubeObject,
  { signal }: CreateOptions,
): Promise<void> {
  if (owner.metadata.deletionTimestamp) return;
  const stored = await client.with({}).find(owner, owner.metadata, { metadataOnly: true, signal });
  if (stored?.metadata.uid === owner.metadata.uid && !stored?.metadata.deletionTimestamp) return;
  throw refusal(object, owner, 'the owner has been deleted');
}

/**
 * A new reference makes a foreground deletion wait for the object. Some clusters allow that only
 * with a right on the owner's finalizers, and there an account that lacks it does without.
 */
async function withNewOwner<T extends KubeObject>(
  object: T,
  owner: KubeObject,
  write: (object: T) => Promise<T>,
): Promise<T> {
  try {
    return await write(withOwner(object, owner, true));
  } catch (error) {
    if (!(error instanceof ForbiddenError && error.message.includes('blockOwnerDeletion')))
      throw error;
    return write(withOwner(object, owner, undefined));
  }
}

function withOwner<T extends KubeObject>(
  object: T,
  owner: KubeObject,
  blockOwnerDeletion: boolean | undefined,
): T {
  const { apiVersion, kind } = owner;
  const { name, uid = '' } = owner.metadata;
  const reference = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion };
  const others = object.metadata.ownerReferences?.filter((other) => other.uid !== uid) ?? [];
  const metadata = { ...object.metadata, ownerReferences: [...others, reference] };
  return withOwnerMark({ ...object, metadata }, owner);
}

/** Throws `TypeError` if Kubernetes does not let `owner` own `object`. */
async function inOwnersNamespace<T extends KubeObject>(
  client: KubeClient,
  object: T,
  owner: KubeObject,
): Promise<T> {
  const { namespaced } = await client.discovery.resolve(object);
  const { uid, namespace } = owner.metadata;
  const invalid = (why: string) =>
    new TypeError(`${describe(owner)} cannot own ${describe(object)}: ${why}`);
  if (!uid) throw invalid('the owner has no uid; read it from the server first');
  if (!namespace) return object;
  if (!namespaced) throw invalid('it is cluster-scoped');
  if ((object.metadata.namespace ?? namespace) !== namespace)
    throw invalid('it is in another namespace');
  return { ...object, metadata: { ...object.metadata, namespace } };
}

function isWrittenBy({ metadata }: KubeObject, fieldManager: string): boolean {
  const entries = metadata.managedFields ?? [];
  return entries.some(({ manager }) => manager === fieldManager);
}

function refusal(object: KubeObject, owner: KubeObject, message: string): OwnershipError {
  return new OwnershipError(`write ${describe(object)} for ${describe(owner)}`, {
    code: 409,
    reason: 'Conflict',
    message,
    details: { name: object.metadata.name, kind: object.kind },
  });
}
