export * from './rbac/index.ts';
export * from './webhook/index.ts';
