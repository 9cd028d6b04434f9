export { rbacOf, type Access, type Install } from './render.ts';
export { resourceOf, type RbacResource } from './resource.ts';
export type { PolicyRule, Rights } from './rules.ts';
