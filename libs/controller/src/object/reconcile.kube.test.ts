import { once } from 'node:events';
import { ConfigMap, crdOf, defineKind } from 'coppice/kube';
import { generationChanged } from 'coppice/sources';
import { until } from 'coppice/testing';
import { describe, test } from 'vitest';
import { startSlowProxy } from '../slow-proxy.fixture.ts';
import { TerminalError } from '../index.ts';
import {
  admin,
  Chore,
  chore,
  configMap,
  eventsIn,
  plane,
  read,
  setUp,
} from '../operator.fixture.ts';

const when = generationChanged;

describe.concurrent('a reconcile', () => {
  test('is retried until it succeeds, and its log lines carry key, tenant and id', async ({
    expect,
  }) => {
    await using it = await setUp();
    const { namespace } = it;
    await admin.create(chore(namespace, 'a'));
    let runs = 0;
    const reconcile = (_, { log }) => {
      log.info('working');
      if (++runs < 3) throw new Error('not yet');
    };
    const replica = await it.control({ reconcile }, { scope: new Map([[namespace, 'acme']]) });
    await expect
      .poll(() => replica.metric('controller_runtime_reconcile_total', 'success'))
      .toBe(1);
    expect(await replica.metric('controller_runtime_reconcile_errors_total')).toBe(2);
    expect(await replica.metric('controller_runtime_reconcile_time_seconds_count')).toBe(3);
    const lines = replica.logs.filter(({ msg }) => msg === 'working');
    expect(lines).toMatchObject(Array(3).fill({ key: `${namespace}/a`, tenant: 'acme' }));
    expect(new Set(lines.map((line) => line.reconcileID)).size).toBe(3);
    expect(replica.logs).toContainEqual(
      expect.objectContaining({
        level: 'error',
        err: expect.objectContaining({ message: 'not yet' }),
      }),
    );
  });

  test('can ask to run again later, and a terminal error waits for a change', async ({
    expect,
  }) => {
    await using it = await setUp();
    const runs = [];
    await it.control({
      when,
      reconcile({ metadata, spec }, { setCondition }) {
        runs.push(metadata.name);
        if (metadata.name === 'timer') return { requeueAfterMs: 20 };
        setCondition({ type: 'Ready', status: spec.n > 0, reason: 'Checked' });
        if (spec.n === 0) throw new TerminalError('n must be above 0');
      },
    });
    const count = (name) => runs.filter((run) => run === name).length;
    const bad = await admin.create(chore(it.namespace, 'bad'));
    await expect
      .poll(() => read(bad))
      .toMatchObject({ status: { conditions: [{ status: 'False', observedGeneration: 1 }] } });
    await admin.create(chore(it.namespace, 'timer'));
    await expect.poll(() => count('timer')).toBeGreaterThan(10);
    expect(count('bad')).toBe(1);
    await admin.patch(bad, { spec: { n: 1 } });
    await expect
      .poll(() => read(bad))
      .toMatchObject({ status: { conditions: [{ status: 'True', observedGeneration: 2 }] } });
  });

  test('is aborted at its time-out, can write no more, and is retried even if it never returns', async ({
    expect,
  }) => {
    await using it = await setUp();
    const late = [];
    const replica = await it.control({
      timeoutMs: 1_000,
      async reconcile(_, { signal, client }) {
        if (late.length > 0) return;
        await once(signal, 'abort');
        late.push(
          await client.create(configMap(it.namespace, 'late')).catch((error) => error.message),
        );
        await new Promise(() => undefined);
      },
    });
    await admin.create(chore(it.namespace, 'a'));
    await expect
      .poll(() => replica.metric('controller_runtime_reconcile_total', 'success'))
      .toBe(1);
    expect(late).toEqual(['the reconcile took more than 1000 ms']);
    expect(await read(configMap(it.namespace, 'late'))).toBeUndefined();
    expect(await replica.metric('controller_runtime_reconcile_timeouts_total')).toBeGreaterThan(0);
  });

  test('runs beside others up to the concurrency', async ({ expect }) => {
    await using it = await setUp({ count: 5 });
    await Promise.all(it.namespaces.map((namespace) => admin.create(chore(namespace, 'a'))));
    const gate = Promise.withResolvers();
    let [running, most, done] = [0, 0, 0];
    const replica = await it.control({
      concurrency: 3,
      async reconcile() {
        most = Math.max(most, ++running);
        await gate.promise;
        [running, done] = [running - 1, done + 1];
      },
    });
    await expect.poll(() => replica.metric('controller_runtime_active_workers')).toBe(3);
    await replica.ready();
    gate.resolve();
    await expect.poll(() => done).toBeGreaterThanOrEqual(5);
    expect(most).toBe(3);
  });

  test('reads its own writes and deletes, and those of the run before, while its watches lag', async ({
    expect,
  }) => {
    await using it = await setUp();
    const { namespace } = it;
    const proxy = it.use(await startSlowProxy());
    const name = { namespace, name: 'made' };
    const seen = [];
    let runs = 0;
    async function reconcile(object, { client, setStatus }) {
      const look = async () => seen.push((await client.find(ConfigMap, name))?.data.n);
      if (runs++ > 0) {
        await look();
        seen.push(object.status.seen, (await client.list(ConfigMap, { namespace })).items.length);
        await client.delete(configMap(namespace, 'made'));
        await look();
        return undefined;
      }
      proxy.lag();
      await look();
      await client.create(configMap(namespace, 'made', { n: '1' }));
      await look();
      await client.update(configMap(namespace, 'made', { n: '2' }));
      setStatus({ seen: 7 });
      return { requeueAfterMs: 0 };
    }
    await expect.poll(() => read(configMap(namespace, 'kube-root-ca.crt'))).toBeDefined();
    await (await it.control({ owns: [ConfigMap], reconcile }, proxy)).ready();
    await admin.create(chore(namespace, 'a'));
    await expect.poll(() => seen).toEqual([undefined, '1', '2', 7, 2, undefined]);
  });

  test('reads watched kinds with no request, and gets copies of its own', async ({ expect }) => {
    await using it = await setUp();
    const shared = await admin.create(configMap(it.namespace, 'shared', { n: '1' }));
    const seen = [];
    const replica = await it.control({
      owns: [ConfigMap],
      async reconcile(object, { client }) {
        const map = await client.get(ConfigMap, shared.metadata);
        seen.push([object.spec.n, map.data.n]);
        [object.spec.n, map.data.n] = [5, 'spoilt'];
        return seen.length < 20 ? { requeueAfterMs: 0 } : undefined;
      },
    });
    await replica.ready();
    await admin.create(chore(it.namespace, 'a'));
    await expect.poll(() => seen).toEqual(Array(20).fill([0, '1']));
    const requests = await plane.auditEvents({ user: it.account.username });
    const reads = requests.filter(
      ({ verb, objectRef }) => verb !== 'watch' && objectRef?.resource === 'configmaps',
    );
    expect(reads).toHaveLength(1);
  });

  test("writes status only when it differs, and keeps another's fields and conditions", async ({
    expect,
  }) => {
    await using it = await setUp();
    const object = await admin.create(chore(it.namespace, 'a'));
    const theirs = {
      type: 'Theirs',
      status: 'True',
      reason: 'Set',
      message: '',
      lastTransitionTime: '2020-01-01T00:00:00Z',
    };
    const proxy = it.use(await startSlowProxy());
    proxy.lag();
    let runs = 0;
    await it.control(
      {
        async reconcile(_, { setStatus, setCondition }) {
          // It lands between the read and the write of the first run.
          if (runs++ === 0)
            await admin.patch(
              object,
              { status: { note: 'theirs', conditions: [theirs] } },
              { subresource: 'status' },
            );
          setStatus({ seen: 1 });
          setCondition({ type: 'Ready', status: true, reason: 'Done' });
          return runs < 10 ? { requeueAfterMs: 0 } : undefined;
        },
      },
      proxy,
    );
    await expect.poll(() => runs).toBeGreaterThanOrEqual(10);
    expect((await read(object)).status).toMatchObject({
      seen: 1,
      note: 'theirs',
      conditions: [theirs, { type: 'Ready' }],
    });
    const requests = await plane.auditEvents({ user: it.account.username });
    const writes = requests.filter(({ objectRef }) => objectRef?.subresource === 'status');
    expect(writes.map(({ responseStatus }) => responseStatus.code)).toEqual([409, 200]);
  });

  test('sets status back to what it was, after writing something else there itself', async ({
    expect,
  }) => {
    await using it = await setUp();
    const object = await admin.create(chore(it.namespace, 'a'));
    const replica = await it.control({
      when,
      async reconcile(own, { client, setStatus }) {
        await client.patch(own, { status: { note: 'working' } }, { subresource: 'status' });
        setStatus({ note: 'done' });
      },
    });
    const successes = () => replica.metric('controller_runtime_reconcile_total', 'success');
    await expect.poll(successes).toBe(1);
    await admin.patch(object, { spec: { n: 1 } });
    await expect.poll(successes).toBe(2);
    expect((await read(object)).status.note).toBe('done');
  });

  test('settles on a kind with no status subresource, where each write raises the generation', async ({
    expect,
  }) => {
    await using it = await setUp();
    const Plain = defineKind({ ...Chore.definition, group: `plain.${Chore.group}` });
    const crd = crdOf(Plain);
    delete crd.spec.versions[0].subresources;
    await admin.create(crd);
    const object = await until('the CRD', () =>
      admin.create({ ...chore(it.namespace, 'a'), apiVersion: Plain.apiVersion }),
    );
    let runs = 0;
    function reconcile(_, { setCondition }) {
      setCondition({ type: 'Ready', status: true, reason: 'Done' });
      return ++runs < 10 ? { requeueAfterMs: 0 } : undefined;
    }
    await it.start((operator) => operator.controller(Plain, { reconcile }));
    await expect.poll(() => runs).toBeGreaterThanOrEqual(10);
    expect(await read(object)).toMatchObject({
      metadata: { generation: 2 },
      status: { conditions: [{ type: 'Ready' }] },
    });
  });

  test('cannot list outside the scope by leaving out the namespace', async ({ expect }) => {
    await using it = await setUp();
    await admin.create(chore(it.namespace, 'a'));
    let refusal;
    await it.control({
      reconcile: (_, { client }) =>
        client.list(Chore).then(undefined, (error) => void (refusal = error.message)),
    });
    await expect
      .poll(() => refusal)
      .toContain('cannot list chores in a reconcile with no namespace');
  });

  test('counts repeats on one Event, and stops a flood', async ({ expect }) => {
    await using it = await setUp();
    await admin.create(chore(it.namespace, 'a'));
    const replica = await it.control({
      reconcile(_, { event }) {
        for (let n = 0; n < 3; n++) event({ reason: 'Again', message: 'the same' });
        for (let n = 0; n < 100; n++) event({ type: 'Warning', reason: 'Flood', message: `${n}` });
      },
    });
    await expect.poll(() => eventsIn(it.namespace)).toHaveLength(1 + 22);
    await replica.stop();
    const events = await eventsIn(it.namespace);
    expect(events).toHaveLength(1 + 22);
    expect(events.filter(({ reason }) => reason === 'Again')).toMatchObject([
      { count: 3, involvedObject: { kind: Chore.kind, name: 'a' } },
    ]);
  });

  test('never runs for an object that fails its schema, which is told so and holds up no other', async ({
    expect,
  }) => {
    await using it = await setUp();
    const bad = await admin.create(chore(it.namespace, 'bad', 13));
    await admin.create(chore(it.namespace, 'good'));
    const seen = new Set();
    await it.control({
      reconcile: ({ metadata, spec }) => void seen.add(`${metadata.name}=${spec.n}`),
    });
    const report = {
      reason: 'SchemaViolation',
      message: expect.stringMatching(/spec\.n.*is unlucky/),
    };
    await expect
      .poll(() => read(bad))
      .toMatchObject({ status: { conditions: [{ type: 'Valid', status: 'False', ...report }] } });
    await expect.poll(() => eventsIn(it.namespace)).toMatchObject([{ type: 'Warning', ...report }]);
    await expect.poll(() => [...seen]).toEqual(['good=0']);
    await admin.patch(bad, { spec: { n: 14 } });
    await expect.poll(async () => (await read(bad)).status.conditions).toEqual([]);
    expect([...seen]).toEqual(['good=0', 'bad=14']);
  });
});

describe.concurrent('a finalizer', () => {
  test('is there before the first reconcile, and goes only when clean-up has succeeded', async ({
    expect,
  }) => {
    await using it = await setUp();
    const steps = [];
    let wake;
    const outcomes = [
      () => Promise.reject(new Error('busy')),
      () => ({ requeueAfterMs: 1 }),
      () => undefined,
    ];
    await it
      .control({
        when: () => false, // Not even this hides the start of a deletion.
        sources: [({ enqueue }) => ((wake = enqueue), new DisposableStack())],
        finalizer: {
          name: 'test.io/clean',
          finalize: () => (steps.push('finalize'), outcomes.shift()()),
        },
        reconcile: async (object) => void steps.push((await read(object)).metadata.finalizers),
      })
      .then((replica) => replica.ready());
    const object = await admin.create({
      ...chore(it.namespace, 'a'),
      metadata: { namespace: it.namespace, name: 'a', finalizers: ['test.io/other'] },
    });
    const version = object.metadata.resourceVersion;
    wake(object.metadata, { versions: { [`chores.${Chore.group}/${it.namespace}`]: version } });
    await expect.poll(() => steps).toEqual([['test.io/other', 'test.io/clean']]);
    await admin.delete(object);
    await expect
      .poll(async () => (await read(object)).metadata.finalizers)
      .toEqual(['test.io/other']);
    expect(steps.slice(1)).toEqual(['finalize', 'finalize', 'finalize']);
  });

  test("works through a transform that trims the metadata, and keeps another's", async ({
    expect,
  }) => {
    await using it = await setUp();
    const metadata = { namespace: it.namespace, name: 'a', finalizers: ['test.io/other'] };
    const object = await admin.create({ ...chore(it.namespace, 'a'), metadata });
    await it.control({
      watch: { transform: (whole) => ({ ...whole, metadata: { name: whole.metadata.name } }) },
      finalizer: { name: 'test.io/clean', finalize: () => undefined },
      reconcile: () => undefined,
    });
    const finalizers = async () => (await read(object)).metadata.finalizers;
    await expect.poll(finalizers).toEqual(['test.io/other', 'test.io/clean']);
    await admin.delete(object);
    await expect.poll(finalizers).toEqual(['test.io/other']);
  });
});
