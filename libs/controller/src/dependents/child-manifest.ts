import { hash } from 'node:crypto';
import { stringifyJson, throughJson, type KubeObject, type Unstructured } from 'coppice/kube';

const marks = {
  /** Says which controller made the object with `child`, and for whom. */
  childOf: 'coppice.dev/child-of',
  /** A hash of the manifest, which tells whether that has changed since the last apply. */
  hash: 'coppice.dev/manifest-hash',
};

/** One controller, and the object that it is reconciling. */
export interface Parent {
  readonly controller: string;
  readonly owner: KubeObject;
}

/** The child's own place is in it, so that a copy under another name or namespace is not a child. */
function markOf({ metadata }: KubeObject, { controller, owner }: Parent): string {
  const ownerKey = `${owner.metadata.name}/${metadata.namespace ?? ''}/${metadata.name}`;
  return `${controller}/${ownerKey}`;
}

/** Whether `object` was made with `child` by this controller, for an owner of this name. */
export function isMarkedFor(object: KubeObject, parent: Parent): boolean {
  return object.metadata.annotations?.[marks.childOf] === markOf(object, parent);
}

/** Whether `stored` was last applied from the same manifest as `wanted`, whatever has happened since. */
export function hasSameManifest(stored: KubeObject, wanted: KubeObject): boolean {
  return stored.metadata.annotations?.[marks.hash] === wanted.metadata.annotations?.[marks.hash];
}

/** What is sent for a child: plain JSON with our marks, and nothing that the server sets. */
export function childManifest(given: KubeObject, parent: Parent): Unstructured {
  const { uid, resourceVersion, generation, creationTimestamp, managedFields, ...metadata } =
    given.metadata;
  const object = withSecretData(throughJson({ ...given, metadata }) as Unstructured);
  const annotated = (annotations: Record<string, string>) => ({
    ...object,
    metadata: { ...object.metadata, annotations },
  });
  // A manifest that is built on the stored child has the last hash, which must not feed the next.
  const { [marks.hash]: lastHash, ...others } = object.metadata.annotations ?? {};
  const marked = { ...others, [marks.childOf]: markOf(object, parent) };
  const digest = hash('sha256', stringifyJson(annotated(marked))).slice(0, 32);
  return annotated({ ...marked, [marks.hash]: digest });
}

/** The server moves `stringData` into `data`, where nobody would own it, and drift would go unseen. */
function withSecretData(object: Unstructured): Unstructured {
  if (object.apiVersion !== 'v1' || object.kind !== 'Secret' || !object.stringData) return object;
  const { stringData, data, ...rest } = object;
  const encoded = Object.entries(stringData as Record<string, string>).map(
    ([key, text]) => [key, Buffer.from(text).toString('base64')] as const,
  );
  return { ...rest, data: { ...(data as object | undefined), ...Object.fromEntries(encoded) } };
}
