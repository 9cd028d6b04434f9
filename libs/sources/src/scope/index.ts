export { openScope } from './open.ts';
export type { ResolvedScope, Scope, ScopeContext, ScopeSource } from './scope.ts';
