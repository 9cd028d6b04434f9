export { rbacOf, type Access, type Install } from './render.ts';
export type { PolicyRule, Rights } from './rules.ts';
