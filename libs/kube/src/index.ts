export * from './custom/index.ts';
export * from './kind.ts';
export * from './object.ts';
