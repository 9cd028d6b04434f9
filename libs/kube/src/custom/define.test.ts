import { describe, expect, expectTypeOf, test } from 'vitest';
import { z } from 'zod';
import type { KubeClient } from '../client.ts';
import type { Condition } from '../condition.ts';
import { conditions, crdOf, defineKind, SchemaError, type ObjectOf } from './index.ts';

const names = { group: 'example.com', version: 'v1', kind: 'Widget', plural: 'widgets' };
const Widget = defineKind({
  ...names,
  spec: z.object({
    size: z.int().default(1),
    ports: z.array(z.object({ port: z.int().max(65_535), open: z.boolean().default(true) })),
  }),
  status: z.object({ conditions }),
});
const head = {
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { namespace: 'a', name: 'w', uid: 'u', newField: 1 },
};

test('the type flows from the schema through the client', () => {
  const read = (client: KubeClient) => client.get(Widget, { name: 'w' });
  type Read = Awaited<ReturnType<typeof read>>;
  expectTypeOf<Read>().toEqualTypeOf<ObjectOf<typeof Widget>>();
  expectTypeOf<Read['spec']['size']>().toEqualTypeOf<number>();
  expectTypeOf<NonNullable<Read['status']>['conditions']>().toEqualTypeOf<
    Condition[] | undefined
  >();
  expect(read).toBeTypeOf('function');
  expect(Widget).toMatchObject({ apiVersion: 'example.com/v1', kind: 'Widget' });
});

describe('parse', () => {
  test('fills in defaults, keeps unknown fields at every depth, and leaves its input alone', () => {
    const object = { ...head, extra: 1, spec: { later: [1], ports: [{ port: 80, alias: 'web' }] } };
    const before = structuredClone(object);
    expect(Widget.parse(object)).toEqual({
      ...head,
      extra: 1,
      spec: { size: 1, later: [1], ports: [{ port: 80, open: true, alias: 'web' }] },
    });
    expect(object).toEqual(before);
  });

  test('changes no int64, and gives each field its declared type where that is exact', () => {
    const spec = z.object({
      ids: z.array(z.int64()),
      sizes: z.record(z.string(), z.number()),
      any: z.unknown(),
    });
    const large = 1234567890123456789n;
    const given = { ids: [1, large], sizes: { a: 10n ** 18n, b: large }, any: large, other: large };
    expect(defineKind({ ...names, spec }).parse({ ...head, spec: given }).spec).toEqual({
      ...given,
      ids: [1n, large],
      sizes: { a: 1e18, b: large },
    });
    expect(() => Widget.parse({ ...head, spec: { size: large, ports: [] } })).toThrow(
      'spec.size: Too big',
    );
  });

  test('names the object and each field', () => {
    const parse = () => Widget.parse({ ...head, spec: { size: 'x', ports: [{ port: 70_000 }] } });
    expect(parse).toThrow(SchemaError);
    expect(parse).toThrow(
      /^invalid Widget "a\/w": spec\.size: .*; spec\.ports\[0\]\.port: .*65535/,
    );
  });

  test('keeps its message short', () => {
    const ports = Array.from({ length: 500 }, () => ({}));
    expect(() => Widget.parse({ ...head, spec: { ports } })).toThrow(/\[9\][^;]*; and 490 more$/);
  });

  test('refuses another version, and what is no object', () => {
    const other = { ...head, apiVersion: 'example.com/v2', spec: { ports: [] } };
    expect(() => Widget.parse(other)).toThrow('apiVersion');
    expect(() => Widget.parse(null)).toThrow('invalid Widget: (the object)');
  });
});

describe('what no CRD can express', () => {
  const Tree = z.object({
    get children() {
      return z.array(Tree);
    },
  });

  test.each([
    ['a date', z.date().optional(), 'z.iso.datetime()'],
    ['an int64 or a string', z.union([z.int64(), z.string()]), 'a union must be'],
    ['a Map', z.map(z.string(), z.string()), 'map'],
    ['a transform', z.string().transform(Number), 'transform'],
    ['a tuple', z.tuple([z.string(), z.int()]), 'one schema'],
    ['a union of objects', z.union([z.object({ a: z.int() }), z.object({ b: z.int() })]), 'CEL'],
    ['a mixed enum', z.literal(['a', 1]), 'one type'],
    ['fields with a catchall', z.object({ a: z.int() }).catchall(z.int()), 'catchall'],
    ['lookahead', z.string().regex(/^(?!x)/), 'lookaround'],
    ['recursion', Tree, 'recursive'],
  ])('%s is refused with its path', (_, field, advice) => {
    const spec = z.object({ rules: z.array(z.record(z.string(), z.object({ field }))) });
    const define = () => defineKind({ ...names, spec });
    expect(define).toThrow('cannot define the kind Widget: spec.rules[*].*.field');
    expect(define).toThrow(advice);
  });

  test.each([
    { group: 'example' },
    { plural: 'Widgets' },
    { version: '1' },
    { shortNames: ['w_'] },
  ])('the name %j is refused', (change) => {
    expect(() => defineKind({ ...names, ...change, spec: z.object({}) })).toThrow(
      `"${Object.values(change).join()}"`,
    );
  });
});

describe('crdOf', () => {
  const V2 = defineKind({ ...names, version: 'v2', spec: z.object({}), deprecated: 'use v1' });

  test('stores the first version and points the others at the webhook', () => {
    const service = { namespace: 'ops', name: 'widgets' };
    expect(crdOf([Widget, V2], { conversion: { service } }).spec).toMatchObject({
      versions: [
        { name: 'v1', storage: true, subresources: { status: {} } },
        { name: 'v2', storage: false, deprecated: true, deprecationWarning: 'use v1' },
      ],
      conversion: { webhook: { clientConfig: { service: { ...service, path: '/convert' } } } },
    });
  });

  test('refuses versions that do not belong together, or have no conversion', () => {
    const Cluster = defineKind({ ...V2.definition, scope: 'Cluster' });
    expect(() => crdOf([Widget, V2])).toThrow('set "conversion"');
    expect(() => crdOf([Widget, Widget], { conversion: 'None' })).toThrow('twice');
    expect(() => crdOf([Widget, Cluster], { conversion: 'None' })).toThrow('not one kind');
  });
});
