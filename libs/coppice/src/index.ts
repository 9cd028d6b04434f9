// What most operators need. Each layer's whole API is under its own subpath, such as coppice/cache.
export {
  Operator,
  TerminalError,
  type ControllerOptions,
  type OperatorOptions,
  type ReconcileContext,
  type ReconcileResult,
} from 'coppice/controller';
export {
  conditions,
  crdOf,
  defineKind,
  kindOf,
  KubeClient,
  type KubeObject,
  type ObjectOf,
} from 'coppice/kube';
export { generationChanged, watches } from 'coppice/sources';
export { operatorScope, treeScope } from 'coppice/tenancy';
