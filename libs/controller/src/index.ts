export type { EventDetails } from './events.ts';
export { Operator } from './operator.ts';
export type { OperatorOptions } from './options.ts';
export * from './rbac/index.ts';
export {
  TerminalError,
  type ControllerOptions,
  type OwnedKind,
  type ReconcileContext,
  type Reconciler,
  type ReconcileResult,
} from './reconcile.ts';
export type { Runtime } from './runtime.ts';
export type { RunningOperator } from './start.ts';
export * from './webhook/index.ts';
