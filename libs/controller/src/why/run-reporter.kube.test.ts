import { untilAborted } from '#base';
import { ConflictError } from 'coppice/kube';
import { describe, test } from 'vitest';
import { TerminalError } from '../index.ts';
import { admin, chore, configMap, eventsIn, movingScope, setUp } from '../operator.fixture.ts';

describe.concurrent('the end of a run', () => {
  test('that failed is one Warning, which quotes only what is meant for the tenant', async ({
    expect,
  }) => {
    await using it = await setUp();
    const secret = (namespace) => ({ ...configMap(namespace, 'key'), kind: 'Secret' });
    const failures = {
      thrown: () => Promise.reject(new Error('postgres://admin:hunter2@db')),
      terminal: () => Promise.reject(new TerminalError('spec.n must be odd')),
      refused: ({ client }) => client.create(secret(it.namespace)),
      elsewhere: ({ client }) => client.create(secret('kube-system')),
      conflict: ({ failures }) => failures === 0 && Promise.reject(new ConflictError('patch', {})),
    };
    for (const name of Object.keys(failures)) await admin.create(chore(it.namespace, name));
    const replica = await it.control({
      reconcile: ({ metadata }, context) => failures[metadata.name](context),
    });
    await expect
      .poll(() => replica.metric('controller_runtime_reconcile_errors_total'))
      .toBeGreaterThan(15);
    const warnings = async () =>
      (await eventsIn(it.namespace))
        .map((it) => `${it.involvedObject.name} ${it.type} ${it.reason} ${it.count}: ${it.message}`)
        .sort();
    const retried = 'Warning ReconcileFailed 1: The reconcile failed, and will be retried:';
    await expect
      .poll(warnings)
      .toEqual([
        `elsewhere ${retried} the operator's log has the error`,
        `refused ${retried} cannot create secrets "key": 403 Forbidden`,
        'terminal Warning ReconcileStopped 1: The reconcile failed, and is not retried until the next change: spec.n must be odd',
        `thrown ${retried} the operator's log has the error`,
      ]);
  });

  test.for(['heeds', 'ignores'])(
    'that timed out, and %s its signal, is a Warning and no progress',
    async (manner, { expect }) => {
      await using it = await setUp({ redis: true });
      await admin.create(chore(it.namespace, 'a'));
      const { queues } = await it.control({
        timeoutMs: 300,
        reconcile: (_, { signal }) =>
          manner === 'heeds' ? untilAborted(signal) : new Promise(() => undefined),
      });
      await expect
        .poll(() => eventsIn(it.namespace))
        .toMatchObject([{ type: 'Warning', reason: 'ReconcileTimedOut' }]);
      const queue = queues.queue(`${it.namespace}.chore`);
      await expect
        .poll(() => queue.inspect(`${it.namespace}/a`))
        .toMatchObject({
          failing: { error: 'the reconcile took more than 300 ms' },
          runs: expect.arrayContaining([expect.objectContaining({ result: 'timed-out' })]),
        });
    },
  );

  test('counts for its tenant, a change once through its retries, until the tenant leaves', async ({
    expect,
  }) => {
    await using it = await setUp({ count: 2 });
    const [acme, globex] = it.namespaces;
    const scope = movingScope(
      new Map([
        [acme, 'acme'],
        [globex, 'globex'],
      ]),
    );
    await admin.create(chore(globex, 'listed'));
    let failuresLeft = 2;
    const replica = await it.control(
      {
        reconcile({ metadata }, { setStatus }) {
          if (metadata.name === 'terminal') throw new TerminalError('no');
          if (metadata.name === 'flaky' && failuresLeft-- > 0) throw new Error('not yet');
          setStatus({ seen: 1 });
        },
      },
      { scope: scope.source },
    );
    await replica.ready();
    const metric = (name, tenant, ...more) =>
      replica.metric(`coppice_tenant_${name}{`, `tenant="${tenant}"`, ...more);
    for (const name of ['flaky', 'terminal']) await admin.create(chore(acme, name));

    // Two failures, the success, the run for its own status, and the terminal one.
    await expect.poll(() => metric('reconcile_seconds_count', 'acme')).toBe(5);
    expect(await metric('wait_seconds_count', 'acme')).toBe(5);
    expect(await metric('reconcile_errors_total', 'acme')).toBe(3);
    expect(await metric('change_seconds_count', 'acme')).toBe(2);
    expect(await metric('change_seconds_bucket', 'acme', 'le="120"')).toBe(1);
    await expect.poll(() => metric('reconcile_seconds_count', 'globex')).toBe(2);
    expect(await metric('change_seconds_count', 'globex')).toBe(0);

    scope.set(new Map([[globex, 'globex']]));
    const text = async () => (await replica.get('/metrics')).text();
    await expect.poll(text).not.toContain('tenant="acme"');
    expect(await metric('reconcile_seconds_count', 'globex')).toBe(2);
  });
});
