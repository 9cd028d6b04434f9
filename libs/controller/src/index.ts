export type { EventDetails } from './operator/events.ts';
export { Operator } from './operator/operator.ts';
export type { OperatorOptions } from './operator/options.ts';
export * from './rbac/index.ts';
export {
  TerminalError,
  type ControllerOptions,
  type OwnedKind,
  type ReconcileContext,
  type Reconciler,
  type ReconcileResult,
} from './object/reconcile.ts';
export type { Runtime } from './operator/runtime.ts';
export type { RunningOperator } from './operator/start.ts';
export * from './webhook/index.ts';
