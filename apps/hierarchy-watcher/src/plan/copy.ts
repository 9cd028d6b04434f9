import { isDeepStrictEqual } from 'node:util';
import type { KubeObject, Unstructured } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import { watcherName } from '../names.ts';
import { isHncKey, type HierarchySettings } from '../settings.ts';

type StringMap = Record<string, string> | undefined;
export type UnpropagatedKeys = Pick<
  HierarchySettings,
  'unpropagatedLabels' | 'unpropagatedAnnotations'
>;

/** It repeats the source, with the keys that are to be left off. */
const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';
/** Each object has its own value for these, so a difference is not drift. */
const localAnnotations = ['deployment.kubernetes.io/revision', lastApplied];
const localSecretTypes: unknown[] = ['kubernetes.io/service-account-token', 'helm.sh/release.v1'];
const localConfigMaps = ['kube-root-ca.crt', 'istio-ca-root-cert'];

/** The namespace of a copy's source, or `undefined` for an object that is not a copy. */
export function originOf({ metadata }: KubeObject): string | undefined {
  return metadata.labels?.[hnc.labels.inheritedFrom];
}

/** Whether an object is one that can be copied, whatever its selectors say. */
export function isSource(object: Unstructured): boolean {
  const { name, labels, annotations, finalizers } = object.metadata;
  const kind = object.apiVersion === 'v1' ? object.kind : undefined;
  return !(
    originOf(object) !== undefined ||
    (finalizers ?? []).length > 0 ||
    (kind === 'Secret' && localSecretTypes.includes(object.type)) ||
    (kind === 'ConfigMap' && localConfigMaps.includes(name)) ||
    (object.kind === 'RoleBinding' && name === watcherName) ||
    annotations?.['openshift.io/description'] !== undefined ||
    labels?.['cattle.io/creator'] === 'norman'
  );
}

/** The copy of `source` that belongs in `namespace`. */
export function copyOf(
  source: Unstructured,
  namespace: string,
  unpropagated: UnpropagatedKeys,
): Unstructured {
  const { metadata, status, ...body } = source;
  return {
    ...body,
    metadata: {
      name: metadata.name,
      namespace,
      labels: {
        ...without(metadata.labels, unpropagated.unpropagatedLabels),
        [hnc.labels.inheritedFrom]: metadata.namespace ?? '',
        'app.kubernetes.io/managed-by': hnc.group,
      },
      annotations: without(metadata.annotations, [
        ...unpropagated.unpropagatedAnnotations,
        lastApplied,
      ]),
    },
  };
}

/** Whether an existing copy needs no write to be `wanted`. */
export function isUpToDate(existing: Unstructured, wanted: Unstructured): boolean {
  return isDeepStrictEqual(comparable(existing), comparable(wanted));
}

/** Whether the API server would refuse to turn `existing` into `wanted` in place. */
export function needsReplacing(existing: Unstructured, wanted: Unstructured): boolean {
  const fixed: Record<string, string[]> = {
    'rbac.authorization.k8s.io/v1/RoleBinding': ['roleRef'],
    'v1/Secret': existing.immutable ? ['type', 'immutable', 'data'] : ['type'],
    'v1/ConfigMap': existing.immutable ? ['immutable', 'data', 'binaryData'] : [],
  };
  const fields = fixed[`${existing.apiVersion}/${existing.kind}`] ?? [];
  const differs = (a: unknown, b: unknown) => !isDeepStrictEqual(a, b);
  if (existing.apiVersion === 'v1' && existing.kind === 'ResourceQuota') {
    const scopes = ({ spec }: Unstructured) => (spec as { scopes?: unknown } | undefined)?.scopes;
    return differs(scopes(existing), scopes(wanted));
  }
  return fields.some((field) => differs(existing[field], wanted[field]));
}

/** `wanted` as an update of `existing`, which keeps its status and its finalizers. */
export function updateOf(existing: Unstructured, wanted: Unstructured): Unstructured {
  const { uid, resourceVersion, finalizers } = existing.metadata;
  const metadata = { ...wanted.metadata, uid, resourceVersion, finalizers };
  return { ...wanted, metadata, ...('status' in existing && { status: existing.status }) };
}

function comparable(object: Unstructured) {
  const { metadata, status, ...body } = object;
  const { labels, annotations } = metadata;
  return [body, originOf(object), without(labels, []), without(annotations, localAnnotations)];
}

/** HNC's own keys are always left out. */
function without(entries: StringMap, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    Object.entries(entries ?? {}).filter(([key]) => !isHncKey(key) && !keys.includes(key)),
  );
}
