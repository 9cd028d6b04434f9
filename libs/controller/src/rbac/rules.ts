import type { KindRef, KubeObject, Role } from 'coppice/kube';
import type { Certificates } from '../webhook/certificates/options.ts';
import { resourceOf } from './resource.ts';

/** One rule of a Role or ClusterRole. */
export type PolicyRule = NonNullable<Role['rules']>[number];

/** What an operator does to objects. A kind can also be given by name, as `deployments.apps`. */
export interface Rights {
  /** Kinds that it has controllers for: it reads them and writes their status, finalizers and Events. */
  controls?: readonly KindRef<KubeObject>[];
  /** Kinds that it reads, creates, changes and deletes. */
  owns?: readonly KindRef<KubeObject>[];
  /** Kinds that it gets, lists and watches. */
  reads?: readonly KindRef<KubeObject>[];
  /** Anything else, such as a subresource, or one object by name. */
  rules?: readonly PolicyRule[];
}

const read = ['get', 'list', 'watch'];

function rule(
  group: string,
  resource: string,
  verbs: string[],
  names?: readonly string[],
): PolicyRule {
  return {
    apiGroups: [group],
    resources: [resource],
    ...(names && { resourceNames: [...names] }),
    verbs,
  };
}

export const eventRule = rule('', 'events', ['create', 'patch']);

/** For leader tasks, and for the queue when there is no Redis. */
export const leaseRule = rule('coordination.k8s.io', 'leases', ['get', 'create', 'update']);

export function operatorScopeRule(name: string): PolicyRule {
  return rule('coppice.dev', 'operatorscopes', read, [name]);
}

/** The rules for `rights`, without those for Events, which may belong in another namespace. */
export function rulesOf(rights: Rights = {}, level: 'namespace' | 'cluster'): PolicyRule[] {
  const resources = (refs: Rights['reads'] = []) =>
    refs.map(resourceOf).map((found) => {
      if (level === 'cluster' || !found.clusterScoped) return found;
      throw new TypeError(
        `${found.resource} are cluster-scoped, so no Role can grant them; list them under "cluster"`,
      );
    });
  return [
    ...resources(rights.controls).flatMap(({ group, resource, hasStatus }) => [
      rule(group, resource, [...read, 'update', 'patch']),
      ...(hasStatus ? [rule(group, `${resource}/status`, ['update', 'patch'])] : []),
      // Some clusters ask for this of whoever sets blockOwnerDeletion on an object's dependents.
      rule(group, `${resource}/finalizers`, ['update']),
    ]),
    ...resources(rights.owns).map(({ group, resource }) =>
      rule(group, resource, [...read, 'create', 'update', 'patch', 'delete']),
    ),
    ...resources(rights.reads).map(({ group, resource }) => rule(group, resource, read)),
    ...(rights.rules ?? []),
  ];
}

/** What a webhook server needs to issue its own certificates. Each rule is limited to names. */
export function certificateRules(
  certificates?: Certificates,
): Record<'own' | 'cluster', PolicyRule[]> {
  if (!certificates || 'dir' in certificates) return { own: [], cluster: [] };
  const { validating, mutating, crds } = certificates.inject;
  // A rule with an empty list of names would cover every name.
  const inject = (group: string, resource: string, names: readonly string[] = []) =>
    names.length > 0 ? [rule(group, resource, ['get', 'patch'], names)] : [];
  return {
    own: [rule('', 'secrets', ['get', 'create', 'patch'], [certificates.secret])],
    cluster: [
      ...inject('admissionregistration.k8s.io', 'validatingwebhookconfigurations', validating),
      ...inject('admissionregistration.k8s.io', 'mutatingwebhookconfigurations', mutating),
      ...inject('apiextensions.k8s.io', 'customresourcedefinitions', crds),
    ],
  };
}
