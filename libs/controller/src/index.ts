export type { EventDetails } from 'coppice/kube';
export type { ChildOptions, DependentsContext } from './dependents/context.ts';
export {
  TerminalError,
  type CommonControllerOptions,
  type KeyedContext,
  type KeyedControllerOptions,
  type KeysRequest,
  type ReconcileFunction,
  type ReconcileResult,
} from './keyed/options.ts';
export type {
  ControllerOptions,
  FinalizerOptions,
  OwnedKind,
  ReconcileContext,
  Reconciler,
} from './object/options.ts';
export { Operator } from './operator/operator.ts';
export type { OperatorOptions, Setup } from './operator/options.ts';
export type { Runtime } from './operator/runtime.ts';
export { followSettings, type LiveSettings, type SettingsOptions } from './operator/settings.ts';
export type { RunningOperator } from './operator/start.ts';
export * from './rbac/index.ts';
export type { Shard, ShardChange, ShardingOptions } from './sharding/options.ts';
export * from './webhook/index.ts';
export { askReplicas, type Blocker, type Question, type ReplicaAnswer } from './why/questions.ts';
