export * from './kinds.ts';
export { hnc } from './names.ts';
