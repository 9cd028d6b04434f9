import { once } from 'node:events';
import { describe, test } from 'vitest';
import { Operator } from '../index.ts';
import { admin, Chore, chore, movingScope, plane, read, setUp } from '../operator.fixture.ts';

describe.concurrent('an operator', () => {
  test('does nothing, and is not ready, until its scope is known', async ({ expect }) => {
    await using it = await setUp();
    await admin.create(chore(it.namespace, 'a'));
    const scope = movingScope();
    let runs = 0;
    const replica = await it.control({ reconcile: () => void runs++ }, { scope: scope.source });
    const unready = await replica.get('/readyz');
    expect([unready.status, await unready.text()]).toEqual([503, 'the scope is not known yet\n']);
    expect([(await replica.get('/healthz')).status, runs]).toEqual([200, 0]);
    scope.set([it.namespace]);
    await expect.poll(async () => [(await replica.get('/readyz')).status, runs]).toEqual([200, 1]);
  });

  test('aborts a reconcile whose namespace leaves, finalizes nothing, and picks it up on its return', async ({
    expect,
  }) => {
    await using it = await setUp({ count: 2 });
    const [stays, leaves] = it.namespaces;
    const scope = movingScope(it.namespaces);
    const steps = [];
    async function reconcile({ metadata }, { signal }) {
      steps.push(`start ${metadata.namespace}`);
      await once(signal, 'abort');
      steps.push(`${metadata.namespace}: ${signal.reason.message}`);
    }
    const finalizer = { name: 'test.io/clean', finalize: () => void steps.push('finalize') };
    const replica = await it.control({ finalizer, reconcile }, { scope: scope.source });
    await Promise.all(it.namespaces.map((namespace) => admin.create(chore(namespace, 'a'))));
    await expect.poll(() => steps).toHaveLength(2);
    scope.set([stays]);
    await expect
      .poll(() => replica.metric('coppice_reconcile_skipped_total', 'out-of-scope'))
      .toBeGreaterThan(0);
    expect((await read(chore(leaves, 'a'))).metadata.finalizers).toEqual(['test.io/clean']);
    scope.set(it.namespaces);
    await expect
      .poll(() => steps.slice(2))
      .toEqual([`${leaves}: the object has left the scope`, `start ${leaves}`]);
    expect(await replica.metric('controller_runtime_reconcile_errors_total')).toBe(0);
  });

  test('is ready and at work with one namespace forbidden, and takes that one up when granted', async ({
    expect,
  }) => {
    await using it = await setUp();
    const closed = await plane.createNamespace('closed');
    const namespaces = [closed, it.namespace];
    await Promise.all(namespaces.map((namespace) => admin.create(chore(namespace, 'a'))));
    const runs = new Set();
    let wake;
    const replica = await it.control(
      {
        sources: [({ enqueue }) => ((wake = enqueue), new DisposableStack())],
        reconcile: ({ metadata }) => void runs.add(metadata.namespace),
      },
      { scope: namespaces },
    );
    await replica.ready();
    wake({ namespace: closed, name: 'a' });
    await expect.poll(() => replica.metric('coppice_reconcile_skipped_total', 'parked')).toBe(1);
    await expect.poll(() => [...runs]).toEqual([it.namespace]);
    await it.grant(closed);
    await expect.poll(() => [...runs]).toEqual([it.namespace, closed]);
    expect(await replica.metric('controller_runtime_reconcile_errors_total')).toBe(0);
  });

  test('lets a reconcile finish, and write, when it is told to stop', async ({ expect }) => {
    await using it = await setUp();
    const object = await admin.create(chore(it.namespace, 'a'));
    const [started, gate] = [Promise.withResolvers(), Promise.withResolvers()];
    async function reconcile(_, { setStatus }) {
      started.resolve();
      await gate.promise;
      setStatus({ seen: 1 });
    }
    const replica = await it.control({ reconcile }, { shutdownGraceMs: 60_000 });
    await started.promise;
    const stopping = replica.stop();
    expect(await (await replica.get('/readyz')).text()).toBe('stopping\n');
    gate.resolve();
    await stopping;
    expect((await read(object)).status).toEqual({ seen: 1 });
  });

  test('aborts what still runs after the grace period', async ({ expect }) => {
    await using it = await setUp();
    await admin.create(chore(it.namespace, 'a'));
    const started = Promise.withResolvers();
    const replica = await it.start((operator) =>
      operator
        .task(() => new Promise(() => undefined))
        .controller(Chore, {
          reconcile: async (_, { signal }) =>
            void (await once((started.resolve(signal), signal), 'abort')),
        }),
    );
    const signal = await started.promise;
    await replica.stop();
    expect(signal.reason.message).toBe('the operator is stopping');
  });

  test.for([
    [
      'a task',
      (operator) => operator.task(() => Promise.reject(new Error('broken'))),
      {},
      'broken',
    ],
    ['the scope', () => undefined, { scope: ['Not A Name'] }, 'Not A Name'],
    [
      'a source',
      (operator) => operator.controller(Chore, { watch: { labelSelector: '=' }, reconcile() {} }),
      {},
      'invalid label selector',
    ],
  ])('stops with the error when %s fails', async ([, register, options, message], { expect }) => {
    await using it = await setUp();
    await expect((await it.start(register, options)).stopped).rejects.toThrow(message);
  });

  test('with no Redis works on one replica at a time, and its leader task likewise', async ({
    expect,
  }) => {
    await using it = await setUp();
    const object = await admin.create(chore(it.namespace, 'a'));
    const [runs, leaders] = [[], []];
    const replica = (name) =>
      it.start((operator) =>
        operator
          .controller(Chore, { reconcile: ({ spec }) => void runs.push(`${name} ${spec.n}`) })
          .leaderTask('solo', () => void leaders.push(name)),
      );
    const first = await replica('first');
    await expect.poll(() => [runs, leaders]).toEqual([['first 0'], ['first']]);
    await (await replica('second')).ready();
    await admin.patch(object, { spec: { n: 1 } });
    await expect.poll(() => runs).toEqual(['first 0', 'first 1']);
    await first.stop();
    await expect.poll(() => [runs.at(-1), leaders]).toEqual(['second 1', ['first', 'second']]);
  });

  test('refuses bad settings by name', async ({ expect }) => {
    const named = (name, env) => new Operator({ name, scope: [], env });
    const reconcile = () => undefined;
    expect(() => named('My Operator')).toThrow('"My Operator" cannot name an operator');
    expect(() =>
      named('a').controller(Chore, { reconcile }).controller(Chore, { reconcile }),
    ).toThrow('already a controller "chore"');
    expect(() => named('a').controller(Chore, { reconcile, concurrency: 0 })).toThrow(
      'the concurrency of "chore"',
    );
    await expect(named('a', { METRICS_ADDRESS: 'nowhere' }).start()).rejects.toThrow(
      'METRICS_ADDRESS is "nowhere"',
    );
    await expect(named('a', { LOG_LEVEL: 'loud' }).start()).rejects.toThrow('"loud"');
  });
});
