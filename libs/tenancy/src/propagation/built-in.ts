// What Kubernetes and OpenShift make or assign by themselves, and so would make or assign again
// wherever a copy goes.
import { controllerOf, type KubeObject, type Unstructured } from 'coppice/kube';

/** The kinds of which Kubernetes' controllers make dependents. */
const dependentKinds = new Set([
  'v1/Pod',
  'v1/PersistentVolumeClaim',
  'apps/v1/ReplicaSet',
  'apps/v1/ControllerRevision',
  'batch/v1/Job',
  'discovery.k8s.io/v1/EndpointSlice',
  'resource.k8s.io/v1/ResourceClaim',
]);
const builtInApiVersions = new Set(['v1', 'apps/v1', 'batch/v1']);

const assignedKeys =
  /^(?:deployment\.kubernetes\.io\/revision|deprecated\.daemonset\.template\.generation|openshift\.io\/internal-registry-pull-secret-ref|(?:pv|volume)\.kubernetes\.io\/.*|volume\.beta\.kubernetes\.io\/storage-provisioner)$/;
/** Where an operator records the kinds of an object's children. A copy has children of its own. */
const childKindsSuffix = '.children.coppice.dev/kinds';
const jobUidLabels = ['controller-uid', 'batch.kubernetes.io/controller-uid'];

type Fields = Record<string, unknown>;

/** `apps/v1/Deployment`, or `v1/Secret`. */
export function typeOf({ apiVersion, kind }: KubeObject): string {
  return `${apiVersion}/${kind}`;
}

/** Whether one of Kubernetes' controllers made the object for another, as it makes a Job's Pods. */
export function isMadeByKubernetes(object: KubeObject): boolean {
  const { labels, annotations } = object.metadata;
  if (typeOf(object) === 'v1/Endpoints') {
    return (
      labels?.['endpoints.kubernetes.io/managed-by'] === 'endpoint-controller' ||
      annotations?.['endpoints.kubernetes.io/last-change-trigger-time'] !== undefined
    );
  }
  const owner = controllerOf(object)?.apiVersion ?? '';
  return dependentKinds.has(typeOf(object)) && builtInApiVersions.has(owner);
}

/** Whether each object gets a value of its own for this annotation. */
export function isAssignedAnnotation(key: string): boolean {
  return assignedKeys.test(key) || key.endsWith(childKindsSuffix);
}

/** The object without the addresses, ports, volumes, nodes and uids that were assigned to it. */
export function withoutAssignedFields(object: Unstructured): Unstructured {
  const spec = fieldsOf(object.spec);
  switch (typeOf(object)) {
    case 'v1/Service':
      return { ...object, spec: serviceSpec(spec) };
    case 'v1/ServiceAccount':
      return serviceAccount(object);
    case 'v1/PersistentVolumeClaim':
      return { ...object, spec: omit(spec, ['volumeName']) };
    case 'v1/Pod':
      return { ...object, spec: omit(spec, ['nodeName', 'ephemeralContainers']) };
    case 'batch/v1/Job':
      return spec.manualSelector === true ? object : job(object, spec);
    default:
      return object;
  }
}

function serviceSpec(spec: Fields): Fields {
  const addresses = spec.clusterIP === 'None' ? [] : ['clusterIP', 'clusterIPs'];
  const rest = omit(spec, [...addresses, 'healthCheckNodePort']);
  if (!Array.isArray(spec.ports)) return rest;
  return { ...rest, ports: spec.ports.map((port) => omit(fieldsOf(port), ['nodePort'])) };
}

/** An account's tokens and registry credentials are Secrets named after it. */
function serviceAccount(account: Unstructured): Unstructured {
  const prefixes = ['token', 'dockercfg'].map((it) => `${account.metadata.name}-${it}-`);
  const isGenerated = (name: string) =>
    prefixes.some((prefix) => name.startsWith(prefix) && name.length === prefix.length + 5);
  const { secrets, imagePullSecrets, ...rest } = account;
  const lists = Object.entries({ secrets, imagePullSecrets }).flatMap(([field, references]) => {
    const all: unknown[] = Array.isArray(references) ? references : [];
    const kept = all.filter((it) => !isGenerated(String(fieldsOf(it).name)));
    return kept.length > 0 ? [[field, kept] as const] : [];
  });
  return { ...rest, ...Object.fromEntries(lists) };
}

function job(object: Unstructured, spec: Fields): Unstructured {
  const template = fieldsOf(spec.template);
  const podMetadata = fieldsOf(template.metadata);
  const labels = omit(fieldsOf(podMetadata.labels), jobUidLabels);
  return {
    ...object,
    metadata: { ...object.metadata, labels: omit(object.metadata.labels ?? {}, jobUidLabels) },
    spec: {
      ...omit(spec, ['selector']),
      template: { ...template, metadata: { ...podMetadata, labels } },
    },
  };
}

function fieldsOf(value: unknown): Fields {
  return typeof value === 'object' && value !== null ? (value as Fields) : {};
}

function omit<T>(fields: Record<string, T>, keys: readonly string[]): Record<string, T> {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !keys.includes(key)));
}
