export * from './builtin.ts';
export { KubeClient } from './client.ts';
export { withCondition, type Condition, type ConditionUpdate } from './condition.ts';
export * from './custom/index.ts';
export type { Resource } from './discovery.ts';
export { lead, type ElectionOptions, type Term } from './election.ts';
export {
  AlreadyExistsError,
  ApiError,
  ConflictError,
  ConnectionError,
  ExpiredError,
  ForbiddenError,
  InvalidError,
  ListTooLargeError,
  messageOf,
  NotFoundError,
  UnknownKindError,
  type ApiStatus,
} from './errors.ts';
export { EventRecorder, type EventDetails } from './events.ts';
export { parseJson, stringifyJson } from '#base';
export * from './kind.ts';
export * from './object.ts';
export type * from './options.ts';
export { OwnershipError } from './owner.ts';
export {
  parseSelector,
  type LabelRequirement,
  type LabelSelector,
  type Selector,
} from './selector.ts';
export type { Environment } from './transport/kubeconfig.ts';

/** @internal */
export { formatSelector } from './selector.ts';
/** @internal */
export { throughJson } from '#base';
