export { hncTreeScope, type HncTreeScopeOptions } from './scope.ts';
export { walkTree, type TreeWalk, type WalkOptions } from './walk.ts';
