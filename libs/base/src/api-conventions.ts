// Rules of the Kubernetes API that the client, the cache and the gateway all follow.

interface WrittenMetadata {
  readonly resourceVersion?: string;
  readonly deletionTimestamp?: string;
  readonly finalizers?: readonly string[];
}

/** The path under which a group's version is served: `/api/v1` or `/apis/apps/v1`. */
export function basePath({ apiVersion }: { apiVersion: string }): string {
  return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}`;
}

/** The field selector for one name, which may contain the characters that selectors use. */
export function nameSelector(name: string): string {
  return `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
}

/** The version in the answer to a write. One that lets an object go has its version from before, which is no use. */
export function versionAfter({ metadata }: { metadata?: WrittenMetadata }): string | undefined {
  return metadata?.deletionTimestamp && !metadata.finalizers?.length
    ? undefined
    : metadata?.resourceVersion;
}
