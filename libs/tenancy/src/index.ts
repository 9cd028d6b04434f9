export * from './budgets/index.ts';
export * from './feed/index.ts';
export * from './hnc/index.ts';
export * from './operator-scope/index.ts';
export * from './own-namespaces/index.ts';
export * from './propagation/index.ts';
export * from './tree/index.ts';
export * from './walk/index.ts';
