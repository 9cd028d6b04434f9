import type { KubeObject, Unstructured } from 'coppice/kube';
import { hnc } from '../hnc/index.ts';
import { isMadeByKubernetes, typeOf } from './built-in.ts';

/** The setting that keeps objects from being copied. */
export interface ExclusionRules {
  /** Each as `key=value`. An object with one of these labels is never copied. */
  readonly noPropagationLabels: readonly string[];
}

const madeInEachNamespace = new Set([
  'v1/ConfigMap/kube-root-ca.crt',
  'v1/ConfigMap/istio-ca-root-cert',
  'v1/ConfigMap/openshift-service-ca.crt',
  'v1/ServiceAccount/default',
  'rbac.authorization.k8s.io/v1/RoleBinding/coppice-hierarchy-watcher',
]);
const rancherLabel = 'cattle.io/creator=norman';
/** OpenShift's marks on the registry credentials of an account, and on a Service's certificate. */
const credentialAnnotations = [
  'openshift.io/internal-registry-auth-token.service-account',
  'openshift.io/token-secret.name',
  'service.beta.openshift.io/originating-service-name',
  'service.alpha.openshift.io/originating-service-name',
];
/** A namespace must never be without these, so a finalizer does not keep them from being copied. */
const policyTypes = new Set([
  'networking.k8s.io/v1/NetworkPolicy',
  'v1/LimitRange',
  'v1/ResourceQuota',
]);

/** Why an object is not a source, whatever its selectors say, or `undefined` if it is one. */
export function exclusionOf(object: Unstructured, rules: ExclusionRules): string | undefined {
  const { name, labels = {}, annotations = {}, deletionTimestamp } = object.metadata;
  const type = typeOf(object);
  if (hnc.labels.inheritedFrom in labels) return 'it is a copy, or was made for one';
  if (deletionTimestamp) return 'it is being deleted';
  if (madeInEachNamespace.has(`${type}/${name}`) || isOpenShiftAccount(object)) {
    return 'each namespace gets its own';
  }
  if (isMadeByKubernetes(object)) return 'Kubernetes made it for another object';
  if (['v1/Event', 'events.k8s.io/v1/Event'].includes(type)) {
    return 'an Event belongs with the object that it is about';
  }
  if (type === 'v1/Secret' && object.type === 'helm.sh/release.v1') return 'it is a Helm release';
  if (type === 'v1/Secret' && isCredential(object)) {
    return 'it is the credential of an account or a Service in this namespace';
  }
  if ('openshift.io/description' in annotations) return 'OpenShift made it';
  const label = Object.entries(labels)
    .map((it) => it.join('='))
    .find((it) => it === rancherLabel || rules.noPropagationLabels.includes(it));
  return label && `it has the label ${label}`;
}

/**
 * Whether a source gets new copies only if it has a selector. A finalizer says that a controller has
 * tied it to something outside itself, which a copy would claim too. Existing copies follow it anyway.
 */
export function needsSelector(source: KubeObject): boolean {
  return (source.metadata.finalizers ?? []).length > 0 && !policyTypes.has(typeOf(source));
}

function isCredential({ type, metadata: { annotations = {} } }: Unstructured): boolean {
  return (
    type === 'kubernetes.io/service-account-token' ||
    (type === 'kubernetes.io/dockercfg' && 'kubernetes.io/service-account.name' in annotations) ||
    credentialAnnotations.some((key) => key in annotations)
  );
}

/** OpenShift makes these accounts in each namespace, and gives every account a pull Secret. */
function isOpenShiftAccount(object: Unstructured): boolean {
  const { name } = object.metadata;
  return (
    typeOf(object) === 'v1/ServiceAccount' &&
    ['builder', 'deployer'].includes(name) &&
    JSON.stringify(object.imagePullSecrets ?? []).includes(`"${name}-dockercfg-`)
  );
}
