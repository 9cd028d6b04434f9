import { sharedControlPlane, until } from 'coppice/testing';
import { beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { withCondition } from '../condition.ts';
import { conditions, crdOf, defineKind, keyedList, manifest, withRules } from './index.ts';

const port = z.object({ name: z.string().max(15) }).meta({ id: 'Port' });
const fields = z.object({
  color: z.enum(['red', 'blue']).default('red'),
  shade: z.enum(['light', 'dark']).nullish(),
  level: z.union([z.literal(1), z.literal(2)]).optional(),
  note: z.string().max(5).nullish(),
  code: z
    .string()
    .regex(/^a\u00e9+$/i)
    .optional(),
  both: z.string().startsWith('a').endsWith('z').optional(),
  at: z.iso.datetime({ offset: true }).optional(),
  id: z.uuid().optional(),
  ip: z.ipv4().optional(),
  host: z.hostname().optional(),
  link: z.url().optional(),
  bytes: z.base64().optional(),
  ratio: z.number().gt(0).lte(1).optional(),
  serial: z.int64().positive().nullish(),
  target: z.union([z.int(), z.string()]).optional(),
  limits: z.record(z.string(), z.int().positive()).optional(),
  tuning: z.object({ retries: z.int().default(3) }).prefault({}),
  loose: z.looseObject({ known: z.string().optional() }).optional(),
  anything: z.unknown().optional(),
  objects: z.array(manifest).optional(),
  ports: keyedList(port, 'name').max(8).optional(),
  main: port.optional(),
  min: z.int().default(0),
  max: z.int().default(9),
});
const Gadget = defineKind({
  group: 'custom.test.coppice.dev',
  version: 'v1',
  kind: 'Gadget',
  plural: 'gadgets',
  shortNames: ['gdg'],
  spec: withRules(fields, { rule: 'self.min <= self.max', message: 'min is above max' }).prefault(
    {},
  ),
  status: z.object({ conditions }),
  columns: [{ name: 'Color', jsonPath: '.spec.color' }],
  selectableFields: ['.spec.color'],
  rules: [{ rule: "self.metadata.name != 'reserved'", message: 'that name is reserved' }],
});

const plane = await sharedControlPlane();
const { client } = plane;
const namespace = await plane.createNamespace('custom');
const { apiVersion, kind } = Gadget;
const gadget = (spec?: object, name = 'g') => ({
  apiVersion,
  kind,
  metadata: { namespace, name },
  spec,
});
const admit = (spec?: object, name?: string) => client.create(gadget(spec, name), { dryRun: true });
const defaults = { color: 'red', tuning: { retries: 3 }, min: 0, max: 9 };

beforeAll(async () => {
  await client.apply(crdOf(Gadget));
  await until('the CRD', () => admit());
});

const embedded = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'c', labels: { a: 'b' } },
  data: { k: 'v' },
};

test.each([
  undefined,
  { color: 'blue', level: 2, shade: 'dark' },
  { note: null, shade: null },
  { code: 'AÉé', both: 'abz' },
  { at: '2030-01-02T03:04:05+01:00', id: crypto.randomUUID(), ip: '192.0.2.1' },
  { host: 'example.com', link: 'https://example.com/a', bytes: 'aGk=' },
  { ratio: 1, target: 80 },
  { target: '50%', limits: { 'a/b': 1 } },
  { loose: { known: 'a', other: { deep: [1] } }, anything: [1, { a: null }] },
  { objects: [embedded] },
  { ports: [{ name: 'a' }, { name: 'b' }], main: { name: 'a' } },
])('the API server and parse both accept %j, and default it alike', async (spec) => {
  const expected = { ...defaults, ...spec };
  expect((await admit(spec)).spec).toEqual(expected);
  expect(Gadget.parse(gadget(spec)).spec).toEqual(expected);
});

test.each([
  { color: 'green' },
  { level: 3 },
  { shade: 'grey' },
  { note: 'too long' },
  { code: 'b' },
  { both: 'ab' },
  { at: 'yesterday' },
  { id: '1' },
  { ip: '192.0.2' },
  { link: 'nowhere' },
  { bytes: '!' },
  { ratio: 0 },
  { serial: 0 },
  { serial: 1.5 },
  { target: true },
  { limits: { a: 0 } },
  { min: 0.5 },
  { objects: [{ ...embedded, kind: undefined }] },
  { main: {} },
])('the API server and parse both refuse %j, by its field', async (spec) => {
  const field = `spec.${Object.keys(spec).join()}`;
  await expect(admit(spec)).rejects.toThrow(field);
  expect(() => Gadget.parse(gadget(spec))).toThrow(field);
});

test('an int64 field takes the whole range', async () => {
  const serial = 2n ** 63n - 1n;
  expect(Gadget.parse(await admit({ serial })).spec.serial).toBe(serial);
});

test('the API server enforces CEL rules and list keys, and prunes unknown fields', async () => {
  await expect(admit({ min: 10 })).rejects.toThrow('min is above max');
  await expect(admit({}, 'reserved')).rejects.toThrow('that name is reserved');
  await expect(admit({ ports: [{ name: 'a' }, { name: 'a' }] })).rejects.toThrow('Duplicate');
  const lenient = { dryRun: true, fieldValidation: 'Ignore' };
  expect((await client.create(gadget({ typo: 1 }), lenient)).spec).toEqual(defaults);
});

test('status is a subresource, and kubectl has the short name, columns and selector', async () => {
  await client.create(gadget({ color: 'blue' }, 'shown'));
  const stored = await client.get(Gadget, { namespace, name: 'shown' });
  const status = { conditions: withCondition([], { type: 'Ready', status: true, reason: 'Done' }) };
  const updated = await client.updateStatus({ ...stored, status });
  expect(Gadget.parse(updated)).toMatchObject({ status, metadata: { generation: 1 } });
  const table = await until('kubectl to know the kind', () =>
    plane.kubectl(['get', 'gdg', '-n', namespace, '--field-selector', 'spec.color=blue']),
  );
  expect(table).toMatch(/NAME +COLOR +AGE\nshown +blue/);
});
