import { Denial, type AdmissionRequest } from 'coppice/controller';
import type { KubeObject } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import { shortList } from '../plan/short-list.ts';
import { managedEntryError, type ManagedSpec } from '../plan/managed.ts';
import type { HierarchySettings } from '../settings.ts';

/** What the checks need of a request, whatever its kind. */
export type Caller = Pick<AdmissionRequest<KubeObject>, 'client' | 'userInfo' | 'dryRun'>;

/** Refuses unless the caller may update the hierarchy of `namespace`, which is `what`. */
export async function requireAdmin(caller: Caller, namespace: string, what: string): Promise<void> {
  const { username: user, ...identity } = caller.userInfo;
  const resource = 'hierarchyconfigurations';
  const { group, hierarchyName: name } = hnc;
  const resourceAttributes = { verb: 'update', group, resource, namespace, name };
  const review = await caller.client.request({
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
    body: { spec: { user, ...identity, resourceAttributes } },
  });
  if ((review as { status?: { allowed?: boolean } }).status?.allowed) return;
  throw new Denial(
    `${JSON.stringify(user)} cannot update ${resource} in "${namespace}", ${what}; ask an admin of it to make this change`,
  );
}

/** Refuses labels and annotations that cannot be handed down. */
export function requireManaged(settings: HierarchySettings, spec: ManagedSpec = {}): void {
  const errors = (['labels', 'annotations'] as const).flatMap((field) =>
    (spec[field] ?? []).flatMap((entry) => managedEntryError(settings, field, entry) ?? []),
  );
  if (errors.length > 0) throw new Denial(shortList(errors), { code: 422 });
}

/** The refusal for a namespace that takes no part. */
export function outsideTrees(settings: HierarchySettings, name: string): Denial {
  const advice = settings.isExcluded(name)
    ? 'is excluded from the trees; use another namespace'
    : 'is outside the trees; have it added to hierarchy.roots or hierarchy.adopt first';
  return new Denial(`the namespace ${JSON.stringify(name)} ${advice}`);
}
