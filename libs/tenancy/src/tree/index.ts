export { labelledAncestorsOf } from './labels.ts';
export { ancestorsOf, subtreeOf, tenantOf, type Tree, type TreeNode } from './tree.ts';
