import { rbacOf, resourceOf, type Access } from 'coppice/controller';
import {
  groupResourceOf,
  Namespace,
  type CustomKind,
  type CustomResourceDefinition,
} from 'coppice/kube';
import type { KubeObject } from 'coppice/kube';
import { OperatorScope } from 'coppice/tenancy';
import { defaultReleaseNamespace } from '../../installation.ts';
import { resourcesOf } from './admission.ts';
import { crdsOf } from './crds.ts';
import { renderTenantRoles } from './tenant-roles.ts';
import { renderWebhooks, webhookServerOf, type WebhookServer } from './webhooks.ts';
import { operatorLabel, renderLocalPod, renderWorkload } from './workload.ts';

/** What an operator's code declares. */
export interface OperatorCode {
  access: Access;
  kinds: readonly CustomKind[];
  crds: readonly CustomResourceDefinition[];
}

/** What differs from one install to another. */
export interface RenderSettings {
  /** `NAME-system` by default. */
  namespace?: string;
  /** `NAME:latest` by default. */
  image?: string;
  /** `tenants` by default. */
  subtrees?: readonly string[];
  /** 2 by default. */
  replicas?: number;
  env?: Readonly<Record<string, string>>;
  /**
   * Where a process on this machine serves webhooks whose code gives no address. It adds a Pod that
   * stands for the process, and changes no other object.
   */
  localWebhookPort?: number;
}

/** The entries that an operator needs in the lists under the chart's value `scope`. */
export interface ScopeValues {
  operatorNamespaces: string[];
  clusterRoles: string[];
  resources: { group: string; resource: string }[];
}

/** All that deploys an operator. It is plain data. */
export interface Manifests {
  name: string;
  namespace: string;
  /** In an order in which they can be applied. */
  objects: KubeObject[];
  scope: ScopeValues;
  /** The resources that it works with and does not define. */
  requires: { group: string; resource: string }[];
  /** What its author should know, though it is no error. */
  notes: string[];
}

const defaultWebhookPort = 9443;

/** Needs no cluster. Throws, saying what to change, if the result could not work. */
export function renderManifests(code: OperatorCode, settings: RenderSettings = {}): Manifests {
  const { access } = code;
  const { name } = access;
  const { namespace = `${name}-system`, image = `${name}:latest`, replicas = 2 } = settings;
  const { env = {}, localWebhookPort } = settings;
  const subtrees = [...new Set(settings.subtrees ?? ['tenants'])];
  const rbac = rbacOf(access, { namespace, mode: 'OperatorScope' });
  checkNamespace(namespace, subtrees);

  const server = webhookServerOf(access, namespace);
  const routes = server?.registrations ?? [];
  const conversions = routes.filter((route) => route.type === 'conversion');
  const rights = [access, access.own, access.cluster];
  // A CRD that is applied replaces the cluster's, and the server prunes what the new one lacks.
  const groups = distinctResources(rights.flatMap((it) => it?.controls ?? [])).map(
    ({ group }) => group,
  );
  const kinds = code.kinds.filter(({ group }) => groups.includes(group));
  const crds = crdsOf(
    { kinds, crds: code.crds },
    server && { service: server.service, registrations: conversions },
  );
  const admitted = routes.flatMap((route) =>
    route.type === 'conversion' ? [] : resourcesOf(route),
  );
  const tenants = renderTenantRoles(name, crds, admitted.map(groupResourceOf));
  const resources = distinctResources(access.controls);
  const { apiVersion, kind } = OperatorScope;
  const operatorScope = {
    apiVersion,
    kind,
    metadata: { namespace, name },
    spec: { serviceAccountName: name, clusterRoles: [name], subtrees, resources },
  };
  OperatorScope.parse(operatorScope);

  const workload = { name, namespace, image, replicas, env };
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const objects = [
    { ...Namespace, metadata: { name: namespace, labels } },
    ...crds,
    ...rbac,
    ...tenants.roles,
    operatorScope,
    ...(server ? renderWebhooks(server, { name, crds, subtrees }) : []),
    ...renderWorkload({ ...workload, webhookPort: server && (server.port ?? defaultWebhookPort) }),
    ...(server && !server.port && localWebhookPort
      ? [renderLocalPod({ ...workload, webhookPort: localWebhookPort })]
      : []),
  ].map((object: KubeObject) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...object.metadata.labels, [operatorLabel]: name } },
  }));

  const defined = crds.map(({ metadata }) => metadata.name);
  const used = rights.flatMap((it) => [it?.controls ?? [], it?.owns ?? [], it?.reads ?? []].flat());
  const isForeign = (resource: ScopeValues['resources'][number]) =>
    !defined.includes(groupResourceOf(resource));
  const leftOut = distinctResources([
    ...used.filter((ref) => typeof ref === 'object' && 'definition' in ref),
    ...code.kinds,
  ]).filter(isForeign);
  return {
    name,
    namespace,
    objects,
    scope: { operatorNamespaces: [namespace], clusterRoles: [name], resources },
    requires: distinctResources(used).filter(isForeign),
    notes: [
      ...leftOut.map((it) =>
        groups.includes(it.group)
          ? `No module exports ${groupResourceOf(it)}, so its CRD is left out.`
          : `The CRD of ${groupResourceOf(it)} is left out, since the operator controls nothing in that group. If it is yours, export it, made with crdOf.`,
      ),
      ...tenants.notes,
      ...(server ? notesOnInjection(server, objects) : []),
    ],
  };
}

function distinctResources(refs: Access['controls'] = []): ScopeValues['resources'] {
  const all = refs.map(resourceOf).map(({ group, resource }) => ({ group, resource }));
  return [...new Map(all.map((resource) => [groupResourceOf(resource), resource])).values()];
}

/** The manifests set the namespace's Pod Security level, and deleting them deletes it. */
function checkNamespace(namespace: string, subtrees: readonly string[]): void {
  const shared = ['default', defaultReleaseNamespace, ...subtrees];
  if (!shared.includes(namespace) && !namespace.startsWith('kube-')) return;
  throw new Error(
    `an operator needs a namespace of its own, outside the trees; give another --namespace than ${namespace}`,
  );
}

function notesOnInjection({ inject }: WebhookServer, objects: KubeObject[]): string[] {
  const targets = [
    ['ValidatingWebhookConfiguration', inject.validating],
    ['MutatingWebhookConfiguration', inject.mutating],
    ['CustomResourceDefinition', inject.crds],
  ] as const;
  return targets.flatMap(([kind, names = []]) =>
    names
      .filter((name) => !objects.some((it) => it.kind === kind && it.metadata.name === name))
      .map((name) => `certificates.inject names the ${kind} ${name}, which is not rendered.`),
  );
}
