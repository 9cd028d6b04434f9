import { sharedControlPlane } from 'coppice/testing';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { InvalidError } from '../errors.ts';
import { checkDefinition } from './check-definition.ts';
import { crdOf, defineKind, keyedList, manifest, withRules } from './index.ts';

vi.mock('./check-definition.ts', { spy: true });

const { client } = await sharedControlPlane();
const names = {
  group: 'refusals.test.coppice.dev',
  version: 'v1',
  kind: 'Thing',
  plural: 'things',
};
const define = (it, more = {}) => defineKind({ ...names, spec: z.object({ it }), ...more });
const submit = (crd) => client.create(crd, { dryRun: true });

/** The CRD that there would be without our own checks. */
function unchecked(it, more?) {
  vi.mocked(checkDefinition).mockImplementationOnce(() => undefined);
  return crdOf(define(it, more));
}

/** A CRD whose field has these keywords. */
function withKeywords(keywords) {
  const crd = crdOf(define(z.string()));
  crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.it = keywords;
  return crd;
}

const text = z.string().max(10);
const item = z.object({ name: text });
const list = (items, type) => z.array(items).meta({ 'x-kubernetes-list-type': type });
const embedded = (schema) => schema.meta({ 'x-kubernetes-embedded-resource': true });
const immutable = { rule: 'self == oldSelf' };

test.each([
  [/\p{Script=Greek}/u, 'it has no \\p{Script=Greek}'],
  [/[\P{Alphabetic}]/u, 'it has no \\P{Alphabetic}'],
  [/\p{Emoji}/u, 'it has no \\p{Emoji}'],
  [/a{1,2000}/, 'the most is 1000'],
  [/(a{100}){100}/, 'the most is 1000'],
  [/(?<=a)b/, 'lookaround'],
  [/(a)\1/, 'backreferences'],
  [/[^]/, 'missing closing ]'],
  [/\cA/, 'invalid escape'],
  [/[\b]/, 'invalid escape'],
])('the expression %s is refused, as the API server refuses it', async (regex, cause) => {
  await expect(submit(withKeywords({ type: 'string', pattern: regex.source }))).rejects.toThrow(
    InvalidError,
  );
  for (const field of [z.string().regex(regex), z.string().meta({ pattern: regex.source })]) {
    expect(() => define(field)).toThrow('spec.it: the API server cannot match');
    expect(() => define(field)).toThrow(cause);
  }
});

test.each([
  [z.int().min(1).default(0), { type: 'integer', minimum: 1, default: 0 }],
  [
    item.prefault({}),
    { type: 'object', required: ['name'], properties: { name: { type: 'string' } }, default: {} },
  ],
])(
  'a default that fails its schema is refused, as the API server refuses it: %#',
  async (field, keywords) => {
    await expect(submit(withKeywords(keywords))).rejects.toThrow(InvalidError);
    expect(() => define(field)).toThrow('spec.it: its default is invalid');
  },
);

test.each([
  ['key "name" is optional', keyedList(item.partial(), 'name')],
  ['key "name" cannot be nullable', keyedList(z.object({ name: text.nullable() }), 'name')],
  ['key "name" must be a scalar', keyedList(z.object({ name: item }), 'name')],
  ['key "name" is given twice', keyedList(item, 'name', 'name')],
  ['key "other" is not a field', keyedList(item, 'other')],
  ['cannot be nullable', keyedList(item.nullable(), 'name')],
  ['use keyedList', list(item, 'map')],
  ['atomic, set or map', list(text, 'bag')],
  ['scalars, or atomic', list(item, 'set')],
  ['scalars, or atomic', list(list(text, 'set'), 'set')],
  ['only for a list', text.meta({ 'x-kubernetes-list-type': 'set' })],
  ['only for an object', text.meta({ 'x-kubernetes-map-type': 'atomic' })],
  ['can only be true', item.meta({ 'x-kubernetes-preserve-unknown-fields': false })],
  ['an embedded resource must be', embedded(z.record(z.string(), text))],
  ['an embedded resource must be', embedded(z.object({}))],
  ['the kind of an embedded resource', embedded(z.object({ kind: z.int() }))],
  ['the unknown field "typo"', z.array(item).default([{ name: 'a', typo: 1 }])],
  ['is empty', withRules(text, { rule: ' ' })],
  ['on a field of no type', withRules(z.unknown(), { rule: 'self == 1' })],
  ['a blank message', withRules(text, { ...immutable, message: ' ' })],
  ['a line break in its message', withRules(text, { ...immutable, message: 'a\nb' })],
  ['so it needs a message', withRules(text, { rule: 'self ==\noldSelf' })],
  ['names no field', withRules(item, { ...immutable, fieldPath: '.other' })],
  ['oldSelf inside a list', z.array(z.object({ name: withRules(text, immutable) })).max(5)],
  ['does not use oldSelf', withRules(text, { rule: "self != 'oldSelf'", optionalOldSelf: true })],
])('a field is refused, as the API server refuses it: %s', async (cause, field) => {
  await expect(submit(unchecked(field))).rejects.toThrow(InvalidError);
  expect(() => define(field)).toThrow('cannot define the kind Thing: spec.it');
  expect(() => define(field)).toThrow(cause);
});

test.each([
  ['"All" must be', { categories: ['All'] }],
  ['up to 62', { kind: 'K'.repeat(60) }],
  ['over 253', { group: Array(4).fill('g'.repeat(62)).join('.') }],
  ['a column has no name', { columns: [{ name: '', jsonPath: '.spec' }] }],
  ['column "It" must start with "."', { columns: [{ name: 'It', jsonPath: 'spec.it' }] }],
  ['".spec.it" must be a string', { selectableFields: ['.spec.it'] }],
  ['"spec.it.a" must be', { selectableFields: ['spec.it.a'] }],
  ['".metadata.name" must be', { selectableFields: ['.metadata.name'] }],
  ['given twice', { selectableFields: ['.spec.it.a', '.spec.it.a'] }],
  ['at most 8', { selectableFields: [...'abcdefghi'].map((key) => `.spec.it.${key}`) }],
  ['one line', { deprecated: 'a\nb' }],
  ['256 bytes', { deprecated: 'é'.repeat(129) }],
  ['rules: the rule "" is empty', { rules: [{ rule: '' }] }],
])('a definition is refused, as the API server refuses it: %s', async (cause, more) => {
  const field = z.record(z.string(), text);
  await expect(submit(unchecked(field, more))).rejects.toThrow(InvalidError);
  expect(() => define(field, more)).toThrow(cause);
});

test('crdOf refuses a reserved group and a plain HTTP webhook, as the API server does', async () => {
  const Reserved = define(text, { group: 'refusals.k8s.io' });
  const crd = crdOf(Reserved, { annotations: { 'api-approved.kubernetes.io': 'unapproved' } });
  await submit(crd);
  delete crd.metadata.annotations;
  await expect(submit(crd)).rejects.toThrow(InvalidError);
  expect(() => crdOf(Reserved)).toThrow('needs the annotation api-approved.kubernetes.io');

  const converting = crdOf(define(text), { conversion: { url: 'https://127.0.0.1' } });
  converting.spec.conversion.webhook.clientConfig.url = 'http://127.0.0.1';
  await expect(submit(converting)).rejects.toThrow(InvalidError);
  expect(() => crdOf(define(text), { conversion: { url: 'http://127.0.0.1' } })).toThrow('https');
});

test('what lies just inside these limits is accepted by both', async () => {
  const atomic = item.meta({ 'x-kubernetes-map-type': 'atomic' });
  const fields = z.object({
    pattern: z.string().regex(/^(?<a>\p{Lu}{1,1000})[\P{N}\p{Letter}\u{1F600}]\\p\{x\}$/u),
    script: z.string().meta({ pattern: '\\p{Greek}' }),
    keyed: keyedList(z.object({ name: withRules(text, immutable).default('a') }), 'name').max(5),
    sets: z.object({ a: list(text, 'set'), b: list(atomic, 'set'), c: list(z.array(text), 'set') }),
    loose: z.looseObject({}).default({ any: 1 }),
    object: manifest.default({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' } }),
    map: withRules(z.record(z.string(), text), { rule: 'true', fieldPath: "['a.b']" }),
    either: withRules(z.union([z.int(), z.string()]), { rule: 'self != 0' }),
    whole: withRules(z.object({ name: withRules(text, immutable) }), { rule: 'true' }).meta({
      'x-kubernetes-map-type': 'atomic',
    }),
    id: z.int64().default(1234567890123456789n),
    formats: z.object({
      ...Object.fromEntries(
        [
          'emoji',
          'e164',
          'cuid2',
          'ulid',
          'nanoid',
          'jwt',
          'hex',
          'base64url',
          'hostname',
          'guid',
          'httpUrl',
        ].map((name) => [name, z[name]()]),
      ),
      time: z.iso.time(),
      duration: z.iso.duration(),
      template: z.templateLiteral([z.int(), 'px']),
    }),
  });
  const more = { selectableFields: ['.spec.it.id', '.spec.it.map.a'], deprecated: 'é'.repeat(128) };
  const { spec } = await submit(crdOf(define(fields, more)));
  const { it } = spec.versions[0].schema.openAPIV3Schema.properties.spec.properties;
  expect(it.properties.id).toEqual({
    type: 'integer',
    format: 'int64',
    default: 1234567890123456789n,
  });
});
