import {
  groupOf,
  type Condition,
  type DaemonSet,
  type Deployment,
  type Job,
  type KubeObject,
  type PersistentVolumeClaim,
  type ReplicaSet,
  type Service,
  type StatefulSet,
} from 'coppice/kube';

type WithStatus = KubeObject & {
  status?: { observedGeneration?: number; conditions?: Partial<Condition>[] } | null;
};

/** Says what an object still lacks, or gives `undefined` if it is ready. */
type Check<T> = (object: T) => string | undefined;

const notObserved = 'its controller has not seen its latest change';

function isBehind({ metadata }: KubeObject, observedGeneration = 0): boolean {
  return observedGeneration < (metadata.generation ?? 0);
}

function lacking(have = 0, want: number, what: string): string | undefined {
  return have < want ? `${have} of ${want} ${what}` : undefined;
}

function conditionOf(object: KubeObject, type: string): Partial<Condition> | undefined {
  const conditions = (object as WithStatus).status?.conditions;
  return Array.isArray(conditions) ? conditions.find((it) => it.type === type) : undefined;
}

const explain = ({ type = '', status = 'Unknown', reason, message }: Partial<Condition>) =>
  [`${type} is ${status}`, reason, message].filter(Boolean).join(': ');

function hasCondition(type: string): Check<WithStatus> {
  return (object) => {
    const condition = conditionOf(object, type);
    if (!condition) return `it has no ${type} condition yet`;
    const observed = condition.observedGeneration ?? object.status?.observedGeneration;
    if (observed !== undefined && isBehind(object, observed)) return notObserved;
    return condition.status === 'True' ? undefined : explain(condition);
  };
}

const deployment: Check<Deployment> = (object) => {
  const { spec: { replicas = 1 } = {}, status = {} } = object;
  if (isBehind(object, status.observedGeneration)) return notObserved;
  const old = (status.replicas ?? 0) - (status.updatedReplicas ?? 0);
  return (
    lacking(status.updatedReplicas, replicas, 'replicas are up to date') ??
    (old > 0 ? `${old} old replicas are still running` : undefined) ??
    lacking(status.availableReplicas, replicas, 'replicas are available')
  );
};

const statefulSet: Check<StatefulSet> = (object) => {
  const { spec: { replicas = 1, updateStrategy = {} } = {}, status } = object;
  if (isBehind(object, status?.observedGeneration)) return notObserved;
  const isRolling =
    updateStrategy.type !== 'OnDelete' && status?.updateRevision !== status?.currentRevision;
  const toUpdate = isRolling ? replicas - (updateStrategy.rollingUpdate?.partition ?? 0) : 0;
  return (
    lacking(status?.readyReplicas, replicas, 'replicas are ready') ??
    lacking(status?.updatedReplicas, toUpdate, 'replicas are up to date')
  );
};

const daemonSet: Check<DaemonSet> = (object) => {
  const { spec, status } = object;
  if (!status || isBehind(object, status.observedGeneration)) return notObserved;
  const wanted = status.desiredNumberScheduled;
  const toUpdate = spec?.updateStrategy?.type === 'OnDelete' ? 0 : wanted;
  return (
    lacking(status.updatedNumberScheduled, toUpdate, 'pods are up to date') ??
    lacking(status.numberAvailable, wanted, 'pods are available')
  );
};

const replicaSet: Check<ReplicaSet> = (object) =>
  isBehind(object, object.status?.observedGeneration)
    ? notObserved
    : lacking(
        object.status?.availableReplicas,
        object.spec?.replicas ?? 1,
        'replicas are available',
      );

const job: Check<Job> = (object) => {
  if (conditionOf(object, 'Complete')?.status === 'True') return undefined;
  const failed = conditionOf(object, 'Failed');
  return failed?.status === 'True' ? explain(failed) : 'it has not completed';
};

const claim: Check<PersistentVolumeClaim> = ({ status }) =>
  status?.phase === 'Bound' ? undefined : 'it is not bound';

const service: Check<Service> = ({ spec, status }) =>
  spec?.type === 'LoadBalancer' && !status?.loadBalancer?.ingress?.length
    ? 'its load balancer has no address'
    : undefined;

const checks = new Map<string, Check<never>>([
  ['/PersistentVolumeClaim', claim],
  ['/Pod', hasCondition('Ready')],
  ['/ReplicationController', replicaSet],
  ['/Service', service],
  ['apiextensions.k8s.io/CustomResourceDefinition', hasCondition('Established')],
  ['apiregistration.k8s.io/APIService', hasCondition('Available')],
  ['apps/DaemonSet', daemonSet],
  ['apps/Deployment', deployment],
  ['apps/ReplicaSet', replicaSet],
  ['apps/StatefulSet', statefulSet],
  ['batch/Job', job],
]);

/** Those with a dot that have a kind with a status. Other groups under k8s.io are CRDs'. */
const builtInGroups =
  /^(admissionregistration|certificates|flowcontrol\.apiserver|networking|resource|storage)\.k8s\.io$/;

/**
 * Says why `object` is not ready, or gives `undefined` if it is. A kind with no rule of its own goes
 * by its `Ready` condition. With none, it is ready unless it is a custom kind that `hasStatus`.
 */
export function whyNotReady(object: KubeObject, hasStatus: boolean): string | undefined {
  if (object.metadata.deletionTimestamp) return 'it is being deleted';
  const group = groupOf(object.apiVersion);
  const check = checks.get(`${group}/${object.kind}`) as Check<KubeObject> | undefined;
  if (check) return check(object);
  const isBuiltIn = !group.includes('.') || builtInGroups.test(group);
  const goesByCondition = conditionOf(object, 'Ready') !== undefined || (hasStatus && !isBuiltIn);
  return goesByCondition ? hasCondition('Ready')(object) : undefined;
}
