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

export type Binding = Builtin<k8s.V1Binding>;
export const Binding = kindOf<Binding>('v1', 'Binding');

export type ComponentStatus = Builtin<k8s.V1ComponentStatus>;
export const ComponentStatus = kindOf<ComponentStatus>('v1', 'ComponentStatus');

export type ConfigMap = Builtin<k8s.V1ConfigMap>;
export const ConfigMap = kindOf<ConfigMap>('v1', 'ConfigMap');

export type Endpoints = Builtin<k8s.V1Endpoints>;
export const Endpoints = kindOf<Endpoints>('v1', 'Endpoints');

export type Event = Builtin<k8s.CoreV1Event>;
export const Event = kindOf<Event>('v1', 'Event');

export type LimitRange = Builtin<k8s.V1LimitRange>;
export const LimitRange = kindOf<LimitRange>('v1', 'LimitRange');

export type Namespace = Builtin<k8s.V1Namespace>;
export const Namespace = kindOf<Namespace>('v1', 'Namespace');

export type Node = Builtin<k8s.V1Node>;
export const Node = kindOf<Node>('v1', 'Node');

export type PersistentVolume = Builtin<k8s.V1PersistentVolume>;
export const PersistentVolume = kindOf<PersistentVolume>('v1', 'PersistentVolume');

export type PersistentVolumeClaim = Builtin<k8s.V1PersistentVolumeClaim>;
export const PersistentVolumeClaim = kindOf<PersistentVolumeClaim>('v1', 'PersistentVolumeClaim');

export type Pod = Builtin<k8s.V1Pod>;
export const Pod = kindOf<Pod>('v1', 'Pod');

export type PodTemplate = Builtin<k8s.V1PodTemplate>;
export const PodTemplate = kindOf<PodTemplate>('v1', 'PodTemplate');

export type ReplicationController = Builtin<k8s.V1ReplicationController>;
export const ReplicationController = kindOf<ReplicationController>('v1', 'ReplicationController');

export type ResourceQuota = Builtin<k8s.V1ResourceQuota>;
export const ResourceQuota = kindOf<ResourceQuota>('v1', 'ResourceQuota');

export type Secret = Builtin<k8s.V1Secret>;
export const Secret = kindOf<Secret>('v1', 'Secret');

export type Service = Builtin<k8s.V1Service>;
export const Service = kindOf<Service>('v1', 'Service');

export type ServiceAccount = Builtin<k8s.V1ServiceAccount>;
export const ServiceAccount = kindOf<ServiceAccount>('v1', 'ServiceAccount');

export type MutatingAdmissionPolicy = Builtin<k8s.V1MutatingAdmissionPolicy>;
export const MutatingAdmissionPolicy = kindOf<MutatingAdmissionPolicy>(
  'admissionregistration.k8s.io/v1',
  'MutatingAdmissionPolicy',
);

export type MutatingAdmissionPolicyBinding = Builtin<k8s.V1MutatingAdmissionPolicyBinding>;
export const MutatingAdmissionPolicyBinding = kindOf<MutatingAdmissionPolicyBinding>(
  'admissionregistration.k8s.io/v1',
  'MutatingAdmissionPolicyBinding',
);

export type MutatingWebhookConfiguration = Builtin<k8s.V1MutatingWebhookConfiguration>;
export const MutatingWebhookConfiguration = kindOf<MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
);

export type ValidatingAdmissionPolicy = Builtin<k8s.V1ValidatingAdmissionPolicy>;
export const ValidatingAdmissionPolicy = kindOf<ValidatingAdmissionPolicy>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicy',
);

export type ValidatingAdmissionPolicyBinding = Builtin<k8s.V1ValidatingAdmissionPolicyBinding>;
export const ValidatingAdmissionPolicyBinding = kindOf<ValidatingAdmissionPolicyBinding>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicyBinding',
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

export type APIService = Builtin<k8s.V1APIService>;
export const APIService = kindOf<APIService>('apiregistration.k8s.io/v1', 'APIService');

export type ControllerRevision = Builtin<k8s.V1ControllerRevision>;
export const ControllerRevision = kindOf<ControllerRevision>('apps/v1', 'ControllerRevision');

export type DaemonSet = Builtin<k8s.V1DaemonSet>;
export const DaemonSet = kindOf<DaemonSet>('apps/v1', 'DaemonSet');

export type Deployment = Builtin<k8s.V1Deployment>;
export const Deployment = kindOf<Deployment>('apps/v1', 'Deployment');

export type ReplicaSet = Builtin<k8s.V1ReplicaSet>;
export const ReplicaSet = kindOf<ReplicaSet>('apps/v1', 'ReplicaSet');

export type StatefulSet = Builtin<k8s.V1StatefulSet>;
export const StatefulSet = kindOf<StatefulSet>('apps/v1', 'StatefulSet');

export type SelfSubjectReview = Builtin<k8s.V1SelfSubjectReview>;
export const SelfSubjectReview = kindOf<SelfSubjectReview>(
  'authentication.k8s.io/v1',
  'SelfSubjectReview',
);

export type TokenReview = Builtin<k8s.V1TokenReview>;
export const TokenReview = kindOf<TokenReview>('authentication.k8s.io/v1', 'TokenReview');

export type LocalSubjectAccessReview = Builtin<k8s.V1LocalSubjectAccessReview>;
export const LocalSubjectAccessReview = kindOf<LocalSubjectAccessReview>(
  'authorization.k8s.io/v1',
  'LocalSubjectAccessReview',
);

export type SelfSubjectAccessReview = Builtin<k8s.V1SelfSubjectAccessReview>;
export const SelfSubjectAccessReview = kindOf<SelfSubjectAccessReview>(
  'authorization.k8s.io/v1',
  'SelfSubjectAccessReview',
);

export type SelfSubjectRulesReview = Builtin<k8s.V1SelfSubjectRulesReview>;
export const SelfSubjectRulesReview = kindOf<SelfSubjectRulesReview>(
  'authorization.k8s.io/v1',
  'SelfSubjectRulesReview',
);

export type SubjectAccessReview = Builtin<k8s.V1SubjectAccessReview>;
export const SubjectAccessReview = kindOf<SubjectAccessReview>(
  'authorization.k8s.io/v1',
  'SubjectAccessReview',
);

export type HorizontalPodAutoscaler = Builtin<k8s.V2HorizontalPodAutoscaler>;
export const HorizontalPodAutoscaler = kindOf<HorizontalPodAutoscaler>(
  'autoscaling/v2',
  'HorizontalPodAutoscaler',
);

export type CronJob = Builtin<k8s.V1CronJob>;
export const CronJob = kindOf<CronJob>('batch/v1', 'CronJob');

export type Job = Builtin<k8s.V1Job>;
export const Job = kindOf<Job>('batch/v1', 'Job');

export type CertificateSigningRequest = Builtin<k8s.V1CertificateSigningRequest>;
export const CertificateSigningRequest = kindOf<CertificateSigningRequest>(
  'certificates.k8s.io/v1',
  'CertificateSigningRequest',
);

export type Lease = Builtin<k8s.V1Lease>;
export const Lease = kindOf<Lease>('coordination.k8s.io/v1', 'Lease');

export type EndpointSlice = Builtin<k8s.V1EndpointSlice>;
export const EndpointSlice = kindOf<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice');

export type EventsV1Event = Builtin<k8s.EventsV1Event>;
export const EventsV1Event = kindOf<EventsV1Event>('events.k8s.io/v1', 'Event');

export type FlowSchema = Builtin<k8s.V1FlowSchema>;
export const FlowSchema = kindOf<FlowSchema>('flowcontrol.apiserver.k8s.io/v1', 'FlowSchema');

export type PriorityLevelConfiguration = Builtin<k8s.V1PriorityLevelConfiguration>;
export const PriorityLevelConfiguration = kindOf<PriorityLevelConfiguration>(
  'flowcontrol.apiserver.k8s.io/v1',
  'PriorityLevelConfiguration',
);

export type Ingress = Builtin<k8s.V1Ingress>;
export const Ingress = kindOf<Ingress>('networking.k8s.io/v1', 'Ingress');

export type IngressClass = Builtin<k8s.V1IngressClass>;
export const IngressClass = kindOf<IngressClass>('networking.k8s.io/v1', 'IngressClass');

export type IPAddress = Builtin<k8s.V1IPAddress>;
export const IPAddress = kindOf<IPAddress>('networking.k8s.io/v1', 'IPAddress');

export type NetworkPolicy = Builtin<k8s.V1NetworkPolicy>;
export const NetworkPolicy = kindOf<NetworkPolicy>('networking.k8s.io/v1', 'NetworkPolicy');

export type ServiceCIDR = Builtin<k8s.V1ServiceCIDR>;
export const ServiceCIDR = kindOf<ServiceCIDR>('networking.k8s.io/v1', 'ServiceCIDR');

export type RuntimeClass = Builtin<k8s.V1RuntimeClass>;
export const RuntimeClass = kindOf<RuntimeClass>('node.k8s.io/v1', 'RuntimeClass');

export type PodDisruptionBudget = Builtin<k8s.V1PodDisruptionBudget>;
export const PodDisruptionBudget = kindOf<PodDisruptionBudget>('policy/v1', 'PodDisruptionBudget');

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

export type DeviceClass = Builtin<k8s.V1DeviceClass>;
export const DeviceClass = kindOf<DeviceClass>('resource.k8s.io/v1', 'DeviceClass');

export type ResourceClaim = Builtin<k8s.ResourceV1ResourceClaim>;
export const ResourceClaim = kindOf<ResourceClaim>('resource.k8s.io/v1', 'ResourceClaim');

export type ResourceClaimTemplate = Builtin<k8s.V1ResourceClaimTemplate>;
export const ResourceClaimTemplate = kindOf<ResourceClaimTemplate>(
  'resource.k8s.io/v1',
  'ResourceClaimTemplate',
);

export type ResourceSlice = Builtin<k8s.V1ResourceSlice>;
export const ResourceSlice = kindOf<ResourceSlice>('resource.k8s.io/v1', 'ResourceSlice');

export type PriorityClass = Builtin<k8s.V1PriorityClass>;
export const PriorityClass = kindOf<PriorityClass>('scheduling.k8s.io/v1', 'PriorityClass');

export type CSIDriver = Builtin<k8s.V1CSIDriver>;
export const CSIDriver = kindOf<CSIDriver>('storage.k8s.io/v1', 'CSIDriver');

export type CSINode = Builtin<k8s.V1CSINode>;
export const CSINode = kindOf<CSINode>('storage.k8s.io/v1', 'CSINode');

export type CSIStorageCapacity = Builtin<k8s.V1CSIStorageCapacity>;
export const CSIStorageCapacity = kindOf<CSIStorageCapacity>(
  'storage.k8s.io/v1',
  'CSIStorageCapacity',
);

export type StorageClass = Builtin<k8s.V1StorageClass>;
export const StorageClass = kindOf<StorageClass>('storage.k8s.io/v1', 'StorageClass');

export type VolumeAttachment = Builtin<k8s.V1VolumeAttachment>;
export const VolumeAttachment = kindOf<VolumeAttachment>('storage.k8s.io/v1', 'VolumeAttachment');

export type VolumeAttributesClass = Builtin<k8s.V1VolumeAttributesClass>;
export const VolumeAttributesClass = kindOf<VolumeAttributesClass>(
  'storage.k8s.io/v1',
  'VolumeAttributesClass',
);
