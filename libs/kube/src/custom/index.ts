export { crdOf, type ConversionWebhook, type CrdOptions } from './crd.ts';
export {
  defineKind,
  type Column,
  type CustomKind,
  type KindDefinition,
  type ObjectOf,
  type ScalePaths,
} from './define.ts';
export { conditions, keyedList, manifest, withRules, type CelRule } from './fields.ts';
export { SchemaError } from './parse.ts';
export type { StructuralSchema } from './structural.ts';
