import { ConfigMap, crdOf, defineKind, type ObjectOf } from 'coppice/kube';
import { createLogger } from 'coppice/telemetry';
import { sharedControlPlane, until } from 'coppice/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { Denial, type AdmissionRequest } from './admission.ts';
import { address, host } from './call.fixture.ts';
import { configuration } from './configuration.fixture.ts';
import { Webhooks } from './webhooks.ts';

const Door = defineKind({
  group: 'admission.test.coppice.dev',
  version: 'v1',
  kind: 'Door',
  plural: 'doors',
  spec: z.object({
    width: z
      .int()
      .default(80)
      .refine((width) => width % 2 === 0, 'must be even'),
    keys: z.array(z.string()).optional(),
    serials: z.array(z.int64()).optional(),
    frame: z.object({ wood: z.string() }),
  }),
});
type Door = ObjectOf<typeof Door>;

const plane = await sharedControlPlane();
const { client } = plane;
const namespace = await plane.createNamespace('admission');
const { apiVersion, kind } = Door;
const door = (name: string, spec: object = {}) => ({
  apiVersion,
  kind,
  metadata: { namespace, name },
  spec: { frame: { wood: 'oak' }, ...spec },
});
const configMap = (name: string) => ({ ...ConfigMap, metadata: { namespace, name } });
const seen: AdmissionRequest<Door>[] = [];

const inject = { validating: [namespace], mutating: [namespace] };
const webhooks = new Webhooks({
  address,
  certificates: { secret: 'tls', hosts: [host], inject, checkIntervalMs: 200 },
})
  .validate(Door, async (request) => {
    seen.push(request);
    if (request.operation === 'DELETE') {
      if (await request.client.find(ConfigMap, request))
        throw new Denial('it is locked', { code: 409 });
    } else if (request.object?.spec.width === 0) {
      throw new Denial('a door needs a width');
    } else if (request.object?.spec.width === 2) {
      request.warn('that is\nvery narrow');
    } else if (request.name === 'bug') {
      throw new Error('a bug');
    }
  })
  .mutate(Door, ({ object, userInfo }) => {
    object.metadata.annotations = {
      ...object.metadata.annotations,
      'example.com/by': userInfo.username,
    };
    object.spec.keys = object.spec.keys?.filter((key) => key !== 'master');
    object.spec.serials?.push(...object.spec.serials.map((serial) => serial + 1n));
    object.spec.frame.wood = object.spec.frame.wood.toLowerCase();
  })
  .validate('/any', ({ name, resource }) => {
    if (name === 'denied') throw new Denial(`no ${resource.resource} by that name`);
    if (name === 'bug') throw new Error('a bug');
  });

const stack = new AsyncDisposableStack();
afterAll(() => stack.disposeAsync());
beforeAll(async () => {
  await client.apply(crdOf(Door));
  await until('the CRD', () => client.create(door('legacy', { width: 81 })));
  const telemetry = { log: createLogger({ level: 'silent' }) };
  const { port } = stack.use(await webhooks.serve({ client, namespace, telemetry }));
  const doors = { port, group: Door.group, resource: 'doors' };
  const suffix = 'admission-test-coppice-dev-v1-door';
  for (const object of [
    configuration('Mutating', namespace, [{ ...doors, path: `/mutate-${suffix}` }]),
    configuration('Validating', namespace, [
      { ...doors, path: `/validate-${suffix}` },
      { port, group: '', resource: 'configmaps', path: '/any', failurePolicy: 'Ignore' },
    ]),
  ]) {
    await client.create(object);
    stack.defer(() => client.delete(object));
  }
  await until('both webhooks to be trusted', async () => {
    const { metadata } = await client.create(door('probe'), { dryRun: true });
    return 'annotations' in metadata && seen.length > 0;
  });
});

test('a validator is told of each operation, with its objects, user and dry run', async () => {
  await client.create(door('front'), { dryRun: true });
  const created = await client.create(door('front'));
  await client.patch(created, { spec: { width: 90 } });
  await client.delete(created);
  const calls = seen.filter(({ name }) => name === 'front');
  expect(
    calls.map(({ operation, dryRun, oldObject, object }) => [
      operation,
      dryRun,
      oldObject?.spec.width,
      object?.spec.width,
    ]),
  ).toEqual([
    ['CREATE', true, undefined, 80],
    ['CREATE', false, undefined, 80],
    ['UPDATE', false, 80, 90],
    ['DELETE', false, 90, undefined],
  ]);
  expect(calls[0]).toMatchObject({ namespace, userInfo: { username: 'admin' } });
});

test('a denial reaches the user with its message and status', async () => {
  await expect(client.create(door('wall', { width: 0 }))).rejects.toMatchObject({
    status: 403,
    message: expect.stringContaining('a door needs a width'),
  });
  const locked = await client.create(door('locked'));
  await client.create(configMap('locked'));
  await expect(client.delete(locked)).rejects.toMatchObject({ status: 409, reason: 'Conflict' });
});

test('a warning reaches kubectl', async () => {
  const input = JSON.stringify(door('slit', { width: 2 }));
  await expect
    .poll(() =>
      plane
        .kubectl(['create', '--dry-run=server', '--warnings-as-errors', '-f-'], { input })
        .catch(String),
    )
    .toContain('Warning: that is very narrow');
});

test("zod's refinements are enforced, but an object that was invalid can still be changed", async () => {
  await expect(client.create(door('odd', { width: 81 }))).rejects.toThrow(
    'spec.width: must be even',
  );
  await client.patch(door('legacy'), { metadata: { labels: { a: 'b' } } });
  await client.patch(door('legacy'), { spec: { width: 82 } });
  await expect(client.patch(door('legacy'), { spec: { width: 83 } })).rejects.toThrow(
    'must be even',
  );
});

test('what a mutator changes is stored', async () => {
  await client.create(door('back', { keys: ['master', 'spare'], frame: { wood: 'ASH' } }));
  expect(await client.get(Door, { namespace, name: 'back' })).toMatchObject({
    metadata: { annotations: { 'example.com/by': 'admin' } },
    spec: { keys: ['spare'], frame: { wood: 'ash' } },
  });
});

test('a mutator that trips on an invalid object reports the field', async () => {
  await expect(client.create(door('bare', { frame: undefined }))).rejects.toThrow(
    /422.*spec\.frame/,
  );
});

test('a handler on a path takes any kind', async () => {
  await expect(client.create(configMap('denied'))).rejects.toThrow('no configmaps by that name');
});

test("a handler's own failure is left to the failure policy, and is not quoted", async () => {
  const refusal = await client.create(door('bug')).catch(String);
  expect(refusal).toMatch(/failed calling webhook.*its log says why/);
  expect(refusal).not.toContain('a bug');
  expect((await client.create(configMap('bug'))).metadata).toHaveProperty('uid');
});

test('an int64 reaches a mutator, and comes back in its patch, exactly', async () => {
  const { spec } = await client.create(door('serials', { serials: [1, 1234567890123456789n] }));
  expect(spec.serials).toEqual([1, 1234567890123456789n, 2, 1234567890123456790n]);
});
