import { controllerOf, OwnershipError, type KubeClient, type KubeObject } from 'coppice/kube';
import { isMarkedFor, type Parent } from './child-manifest.ts';
import type { ChildOptions } from './context.ts';

export const describeObject = ({ kind, metadata }: KubeObject): string =>
  `${kind} ${JSON.stringify(metadata.name)}`;

interface Writer {
  client: KubeClient;
  parent: Parent;
}

/** Creates or changes a child. Rejects with `OwnershipError` if `existing` is somebody else's. */
export function writeChild(
  writer: Writer,
  { wanted, existing }: { wanted: KubeObject; existing: KubeObject | undefined },
  options: ChildOptions,
): Promise<KubeObject> {
  const { client, parent } = writer;
  const { createOnly, retain } = options;
  const { owner } = parent;
  if (!existing) return client.apply(wanted, retain ? { createOnly: true } : { owner, createOnly });

  const isAsked = typeof options.adopt === 'function' ? options.adopt(existing) : options.adopt;
  // One that was retained, orphaned or restored still has our mark.
  const adopt = isAsked === true || isMarkedFor(existing, parent);
  if (retain) return keepWithoutOwner(writer, wanted, existing, { createOnly, adopt });
  // The uid keeps an adoption to the very object that was judged.
  const metadata = { ...wanted.metadata, uid: existing.metadata.uid };
  if (!createOnly) return client.apply({ ...wanted, metadata }, { owner, adopt });
  // Under our own name, an apply of the metadata alone would remove the content.
  const fieldManager = `${client.fieldManager}-adoption`;
  const { apiVersion, kind } = wanted;
  return client.apply({ apiVersion, kind, metadata }, { owner, adopt, fieldManager });
}

async function keepWithoutOwner(
  { client, parent: { owner } }: Writer,
  wanted: KubeObject,
  existing: KubeObject,
  { createOnly, adopt }: { createOnly?: boolean; adopt: boolean },
): Promise<KubeObject> {
  const controller = controllerOf(existing);
  if (controller ? controller.uid !== owner.metadata.uid : !adopt) {
    throw new OwnershipError(`write ${describeObject(wanted)} for ${describeObject(owner)}`, {
      code: 409,
      reason: 'Conflict',
      message: 'it already exists, and belongs to something else',
    });
  }
  let { resourceVersion } = existing.metadata;
  if (controller ?? createOnly) {
    const ownerReferences = existing.metadata.ownerReferences?.filter((it) => it !== controller);
    const { annotations } = wanted.metadata;
    const released = await client.patch(existing, {
      metadata: { resourceVersion, ownerReferences, annotations },
    });
    if (createOnly) return released;
    ({ resourceVersion } = released.metadata);
  }
  return client.apply({ ...wanted, metadata: { ...wanted.metadata, resourceVersion } });
}
