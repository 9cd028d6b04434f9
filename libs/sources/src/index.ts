export { channel, type Channel } from './channel.ts';
export { enqueueEvents, toOwner, watches, type KindSourceOptions, type Mapper } from './kinds.ts';
export * from './observers/index.ts';
export * from './predicates.ts';
export * from './scope/index.ts';
export { streamOf, type EnqueueOptions, type Source, type SourceContext } from './source.ts';
