export { filterScope, unionScope } from './combine.ts';
export {
  configMapScope,
  selectorScope,
  type ConfigMapScopeOptions,
  type SelectorScopeOptions,
} from './cluster.ts';
export { envScope } from './env.ts';
export { fileScope, olmScope, type FileScopeOptions } from './file.ts';
export { openScope } from './open.ts';
export type { ResolvedScope, Scope, ScopeContext, ScopeSource } from './scope.ts';
