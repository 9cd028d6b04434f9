import { isDeepStrictEqual } from 'node:util';
import { shortList } from '#base';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import type { KubeObject } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import { isPodSecurityKey, managedEntryError, type ManagedSpec } from '../plan/managed.ts';
import type { HierarchySettings } from '../settings.ts';

/** Of one namespace's managed labels and annotations, as JSON. The watcher keeps them all in memory. */
const maxManagedLength = 8 * 1024;

/** What the checks need of a request, whatever its kind. */
export type Caller = Pick<AdmissionRequest<KubeObject>, 'client' | 'userInfo' | 'dryRun'>;

/** Whether RBAC, or whatever else authorizes requests, lets the caller do this. */
export async function isAllowed(
  { client, userInfo: { username: user, ...identity } }: Caller,
  resourceAttributes: {
    verb: string;
    resource: string;
    name?: string;
    group?: string;
    namespace?: string;
  },
): Promise<boolean> {
  const review = await client.request({
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
    body: { spec: { user, ...identity, resourceAttributes } },
  });
  return (review as { status?: { allowed?: boolean } }).status?.allowed === true;
}

/** Whether the caller could remove the admission policies anyway. The chart has the same test. */
export function isClusterAdmin(caller: Caller): Promise<boolean> {
  const group = 'admissionregistration.k8s.io';
  return isAllowed(caller, { verb: 'delete', group, resource: 'validatingadmissionpolicies' });
}

/** Whether the caller may update the hierarchy of `namespace`. */
export function isAdminOf(caller: Caller, namespace: string): Promise<boolean> {
  const { group, hierarchyName: name } = hnc;
  const resource = 'hierarchyconfigurations';
  return isAllowed(caller, { verb: 'update', group, resource, namespace, name });
}

/** Refuses unless the caller may update the hierarchy of `namespace`, which is `what`. */
export async function requireAdmin(caller: Caller, namespace: string, what: string): Promise<void> {
  if (await isAdminOf(caller, namespace)) return;
  throw new Denial(
    `${JSON.stringify(caller.userInfo.username)} cannot update hierarchyconfigurations in "${namespace}", ${what}; ask an admin of it to make this change`,
  );
}

/** Refuses to add, change or remove a pod-security label of `name`, unless the caller could by hand. */
export async function requirePodSecurityRight(
  caller: Caller,
  name: string,
  before: ManagedSpec | undefined,
  after: ManagedSpec | undefined,
): Promise<void> {
  const entriesOf = (spec?: ManagedSpec) =>
    new Map(
      spec?.labels?.filter(({ key }) => isPodSecurityKey(key)).map((it) => [it.key, it.value]),
    );
  if (isDeepStrictEqual(entriesOf(before), entriesOf(after))) return;
  if (await isAllowed(caller, { verb: 'patch', resource: 'namespaces', name })) return;
  throw new Denial(
    `changing the pod-security labels of ${JSON.stringify(name)} needs cluster-wide rights to patch namespaces; ask a cluster admin`,
  );
}

/** Refuses labels and annotations that cannot be handed down. */
export function requireManaged(settings: HierarchySettings, spec: ManagedSpec = {}): void {
  const errors = (['labels', 'annotations'] as const).flatMap((field) =>
    (spec[field] ?? []).flatMap((entry) => managedEntryError(settings, field, entry) ?? []),
  );
  if (errors.length > 0) throw new Denial(shortList(errors), { code: 422 });
  if (JSON.stringify([spec.labels, spec.annotations]).length <= maxManagedLength) return;
  const message = `spec.labels and spec.annotations come to more than ${maxManagedLength / 1024} KiB; use fewer or shorter ones`;
  throw new Denial(message, { code: 422 });
}

/** The refusal for a namespace that takes no part. */
export function outsideTrees(settings: HierarchySettings, name: string): Denial {
  const advice = settings.isExcluded(name)
    ? 'is excluded from the trees; use another namespace'
    : 'is outside the trees; have it added to hierarchy.roots or hierarchy.adopt first';
  return new Denial(`the namespace ${JSON.stringify(name)} ${advice}`);
}
