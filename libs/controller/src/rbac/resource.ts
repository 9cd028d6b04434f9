import {
  describeKind,
  groupOf,
  type CustomKind,
  type KindRef,
  type KubeObject,
} from 'coppice/kube';

/** A kind as RBAC names it. */
export interface RbacResource {
  group: string;
  resource: string;
  /** True only if the kind is known to be cluster-scoped. */
  clusterScoped: boolean;
  /** False only for a custom kind that is known to have no status subresource. */
  hasStatus: boolean;
}

const builtinGroup = /^(|apps|autoscaling|batch|policy|.*\.k8s\.io)$/;
const clusterScopedBuiltins = new Set([
  'namespaces',
  'nodes',
  'persistentvolumes',
  'storageclasses',
  'clusterroles',
  'clusterrolebindings',
  'customresourcedefinitions',
  'mutatingwebhookconfigurations',
  'validatingwebhookconfigurations',
  'apiservices',
  'certificatesigningrequests',
  'componentstatuses',
  'csidrivers',
  'csinodes',
  'deviceclasses',
  'flowschemas',
  'ingressclasses',
  'ipaddresses',
  'mutatingadmissionpolicies',
  'mutatingadmissionpolicybindings',
  'priorityclasses',
  'prioritylevelconfigurations',
  'resourceslices',
  'runtimeclasses',
  'servicecidrs',
  'validatingadmissionpolicies',
  'validatingadmissionpolicybindings',
  'volumeattachments',
  'volumeattributesclasses',
]);

/**
 * Finds a kind's resource without discovery, since manifests are rendered with no cluster at hand.
 * Throws a `TypeError` for a kind whose plural it cannot know, a subresource and a wildcard.
 */
export function resourceOf(ref: KindRef<KubeObject> | CustomKind): RbacResource {
  if (typeof ref === 'object' && 'definition' in ref) {
    const { group, plural, scope, status } = ref.definition;
    return {
      group,
      resource: plural,
      clusterScoped: scope === 'Cluster',
      hasStatus: Boolean(status),
    };
  }
  const { group = '', resource } = namesOf(ref);
  if (!/^[a-z][-a-z0-9]*$/.test(resource) || !/^[-a-z0-9.]*$/.test(group)) {
    throw new TypeError(
      `${JSON.stringify(describeKind(ref))} is not a resource such as "deployments.apps"; ` +
        'a subresource or a wildcard belongs in "rules"',
    );
  }
  const clusterScoped = builtinGroup.test(group) && clusterScopedBuiltins.has(resource);
  return { group, resource, clusterScoped, hasStatus: true };
}

function namesOf(ref: KindRef<KubeObject>): { group?: string; resource: string } {
  if (typeof ref === 'string') {
    const [resource = '', ...rest] = ref.split('.');
    const versioned = /^v\d+((alpha|beta)\d+)?$/.test(rest[0] ?? '');
    return { resource, group: rest.slice(versioned ? 1 : 0).join('.') };
  }
  if ('resource' in ref) return ref;
  const group = groupOf(ref.apiVersion);
  if (!builtinGroup.test(group)) {
    throw new TypeError(
      `the plural of ${describeKind(ref)} is not known; write it as "PLURAL.${group}"`,
    );
  }
  return { group, resource: pluralOf(ref.kind.toLowerCase()) };
}

function pluralOf(singular: string): string {
  if (singular === 'endpoints') return singular;
  if (singular.endsWith('s')) return `${singular}es`;
  return /[^aeiou]y$/.test(singular) ? `${singular.slice(0, -1)}ies` : `${singular}s`;
}
