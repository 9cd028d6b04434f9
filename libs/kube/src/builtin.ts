import type * as k8s from '@kubernetes/client-node';
import { kindOf } from './kind.ts';
import type { KubeObject } from './object.ts';

/** client-node's types as they are in JSON: dates are strings, and `_from` is `from`. */
type Wire<T> = T extends Date
  ? string
  : T extends (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [K in keyof T as K extends `_${infer Name}` ? Name : K]: Wire<T[K]> }
      : T;

type Builtin<T> = KubeObject & Wire<Omit<T, keyof KubeObject>>;

// Each name is both a kind and the type of its objects. For any other kind, use `kindOf`.

export type ConfigMap = Builtin<k8s.V1ConfigMap>;
export const ConfigMap = kindOf<ConfigMap>('v1', 'ConfigMap');

export type Event = Builtin<k8s.CoreV1Event>;
export const Event = kindOf<Event>('v1', 'Event');

export type LimitRange = Builtin<k8s.V1LimitRange>;
export const LimitRange = kindOf<LimitRange>('v1', 'LimitRange');

export type Namespace = Builtin<k8s.V1Namespace>;
export const Namespace = kindOf<Namespace>('v1', 'Namespace');

export type PersistentVolumeClaim = Builtin<k8s.V1PersistentVolumeClaim>;
export const PersistentVolumeClaim = kindOf<PersistentVolumeClaim>('v1', 'PersistentVolumeClaim');

export type Pod = Builtin<k8s.V1Pod>;
export const Pod = kindOf<Pod>('v1', 'Pod');

export type ResourceQuota = Builtin<k8s.V1ResourceQuota>;
export const ResourceQuota = kindOf<ResourceQuota>('v1', 'ResourceQuota');

export type Secret = Builtin<k8s.V1Secret>;
export const Secret = kindOf<Secret>('v1', 'Secret');

export type Service = Builtin<k8s.V1Service>;
export const Service = kindOf<Service>('v1', 'Service');

export type ServiceAccount = Builtin<k8s.V1ServiceAccount>;
export const ServiceAccount = kindOf<ServiceAccount>('v1', 'ServiceAccount');

export type MutatingWebhookConfiguration = Builtin<k8s.V1MutatingWebhookConfiguration>;
export const MutatingWebhookConfiguration = kindOf<MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
);

export type ValidatingWebhookConfiguration = Builtin<k8s.V1ValidatingWebhookConfiguration>;
export const ValidatingWebhookConfiguration = kindOf<ValidatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration',
);

export type CustomResourceDefinition = Builtin<k8s.V1CustomResourceDefinition>;
export const CustomResourceDefinition = kindOf<CustomResourceDefinition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
);

export type DaemonSet = Builtin<k8s.V1DaemonSet>;
export const DaemonSet = kindOf<DaemonSet>('apps/v1', 'DaemonSet');

export type Deployment = Builtin<k8s.V1Deployment>;
export const Deployment = kindOf<Deployment>('apps/v1', 'Deployment');

export type StatefulSet = Builtin<k8s.V1StatefulSet>;
export const StatefulSet = kindOf<StatefulSet>('apps/v1', 'StatefulSet');

export type CronJob = Builtin<k8s.V1CronJob>;
export const CronJob = kindOf<CronJob>('batch/v1', 'CronJob');

export type Job = Builtin<k8s.V1Job>;
export const Job = kindOf<Job>('batch/v1', 'Job');

export type Lease = Builtin<k8s.V1Lease>;
export const Lease = kindOf<Lease>('coordination.k8s.io/v1', 'Lease');

export type Ingress = Builtin<k8s.V1Ingress>;
export const Ingress = kindOf<Ingress>('networking.k8s.io/v1', 'Ingress');

export type NetworkPolicy = Builtin<k8s.V1NetworkPolicy>;
export const NetworkPolicy = kindOf<NetworkPolicy>('networking.k8s.io/v1', 'NetworkPolicy');

export type ClusterRole = Builtin<k8s.V1ClusterRole>;
export const ClusterRole = kindOf<ClusterRole>('rbac.authorization.k8s.io/v1', 'ClusterRole');

export type ClusterRoleBinding = Builtin<k8s.V1ClusterRoleBinding>;
export const ClusterRoleBinding = kindOf<ClusterRoleBinding>(
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding',
);

export type Role = Builtin<k8s.V1Role>;
export const Role = kindOf<Role>('rbac.authorization.k8s.io/v1', 'Role');

export type RoleBinding = Builtin<k8s.V1RoleBinding>;
export const RoleBinding = kindOf<RoleBinding>('rbac.authorization.k8s.io/v1', 'RoleBinding');
