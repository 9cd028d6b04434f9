export * from './observers/index.ts';
export * from './scope/index.ts';
