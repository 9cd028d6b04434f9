import { TerminalError } from 'coppice/controller';
import { generationChanged } from 'coppice/sources';
import { startProcess, until } from 'coppice/testing';
import { describe, test } from 'vitest';
import { nodeFlags } from '../../apps/cli/src/installation.ts';
import { describeReport } from '../../apps/cli/src/why/index.ts';
import {
  admin,
  Chore,
  chore,
  home,
  occupier,
  plane,
} from '../../libs/controller/src/operator.fixture.ts';
import { setUpOnCall } from './why.fixture.ts';

const reconcile = () => undefined;

describe.concurrent('coppice why', () => {
  test('quarantined, until a run is forced', async ({ expect }) => {
    await using it = await setUpOnCall();
    await admin.create(chore(it.namespace, 'poison'));
    const env = {
      KUBECONFIG: it.account.kubeconfig,
      POD_NAMESPACE: home,
      METRICS_ADDRESS: 'off',
      REDIS_URL: it.valkey.url.replace('//', '//operator:secret@'),
    };
    const script = `${import.meta.dirname}/replica.fixture.ts`;
    const args = [...nodeFlags, script, it.namespace, Chore.apiVersion];
    let replica;
    const report = await until('the quarantine', async () => {
      if (!replica?.running)
        replica = it.use(startProcess({ command: process.execPath, args, env }));
      const { timer } = await it.queues.inspect(it.queue, `${it.namespace}/poison`);
      const [found] = timer?.reason === 'quarantine' ? (await it.ask('poison')).controllers : [];
      return found?.reason === 'quarantined' && found;
    });
    expect(report.runs[0].result).toBe('worker-died');

    await replica.stop('SIGKILL');
    await it.force('poison');
    await it.control({ reconcile });
    const isForced = ({ causes }) => causes.some(({ type }) => type === 'forced');
    await it.report('poison', ({ runs }) => runs.some(isForced));
  });

  test('outside the scope, no grant, absent, and then no worker', async ({ expect }) => {
    await using it = await setUpOnCall();
    const [outside, forbidden] = await Promise.all(['a', 'b'].map((n) => plane.createNamespace(n)));
    for (const namespace of [outside, forbidden, it.namespace])
      await admin.create(chore(namespace, 'a'));
    const replica = await it.control({ reconcile }, { scope: [it.namespace, forbidden] });

    await it.report('a', 'outside-scope', { namespace: outside });
    await expect(it.force('a', { namespace: outside })).rejects.toThrow(/outside the operator's/);
    await it.report('a', 'no-grant', { namespace: forbidden });
    await it.grant(forbidden);
    await it.report('a', 'reconciled', { namespace: forbidden });

    await it.report('nothing', 'absent');
    await expect(it.force('nothing')).rejects.toThrow('There is no such object');

    await it.report('a', 'reconciled');
    await replica.stop();
    const { runs } = await it.report('a', 'no-worker');
    expect(runs.at(-1)).toMatchObject({ result: 'succeeded', causes: [{ type: 'first-list' }] });
    expect((await it.force('a')).controllers).toMatchObject([
      { queued: true, message: expect.stringContaining('waits for a replica') },
    ]);
  });

  test("filtered by a predicate or a selector, but not for the run's own status", async ({
    expect,
  }) => {
    await using it = await setUpOnCall();
    const label = (name, labels) =>
      admin.patch(chore(it.namespace, name), { metadata: { labels } });
    for (const name of ['a', 'shunned', 'unselected'])
      await admin.create(chore(it.namespace, name));
    await label('unselected', { skip: 'yes' });
    await it.control({
      watch: { labelSelector: '!skip' },
      when: (event) => event.object.metadata.name !== 'shunned' && generationChanged(event),
      reconcile: (_, { setStatus }) => setStatus({ seen: 1 }),
    });

    expect((await it.report('unselected', 'filtered')).message).toMatch(/selector/);
    expect(await it.report('shunned', 'filtered')).toMatchObject({
      message: expect.stringContaining('turned it away'),
      runs: [],
    });
    await it.report(
      'a',
      ({ reason, replicas }) => reason === 'reconciled' && replicas[0].blocker?.type === 'filtered',
    );
    await label('a', { colour: 'red' });
    expect((await it.report('a', 'filtered')).message).toMatch(/its last change/);

    await it.force('a');
    const { runs } = await it.report('a', 'reconciled');
    expect(runs[0].causes).toContainEqual(expect.objectContaining({ type: 'forced' }));
  });

  test("invalid, terminal, in backoff and being deleted, with the errors' text escaped", async ({
    expect,
  }) => {
    await using it = await setUpOnCall();
    const hostile = 'no\u001b[2J\nfake: reconciled';
    await admin.create(chore(it.namespace, 'invalid', 13));
    for (const name of ['terminal', 'failing']) await admin.create(chore(it.namespace, name));
    const held = await admin.create(chore(it.namespace, 'held'));
    await admin.patch(held, { metadata: { finalizers: ['example.com/other'] } });
    await admin.delete(held);
    let isBroken = true;
    await it.control({
      backoff: { baseMs: 3_600_000, maxMs: 3_600_000 },
      reconcile({ metadata: { name } }) {
        if (isBroken) throw name === 'terminal' ? new TerminalError(hostile) : new Error(hostile);
      },
    });

    expect((await it.report('invalid', 'invalid')).message).toMatch(/is unlucky/);
    await it.report('held', 'deleting');
    for (const [name, reason, result] of [
      ['terminal', 'terminal', 'terminal'],
      ['failing', 'backoff', 'failed'],
    ]) {
      const { message, runs } = await it.report(name, reason);
      expect([message, runs[0].result]).toEqual([expect.stringContaining(hostile), result]);
      expect(JSON.stringify(runs)).not.toContain('fake');
      expect(describeReport(await it.ask(name))).toContain('no\\u001b[2J\\u000afake');
    }
    expect(await it.queues.status(it.queue)).toMatchObject({ terminal: 1, failing: 1 });

    isBroken = false;
    await Promise.all(['terminal', 'failing'].map((name) => it.force(name)));
    await Promise.all(['terminal', 'failing'].map((name) => it.report(name, 'reconciled')));
  });

  test('a terminal key whose object went while no replica ran is forced off the list', async ({
    expect,
  }) => {
    await using it = await setUpOnCall();
    const object = await admin.create(chore(it.namespace, 'a'));
    const first = await it.control({ reconcile: () => Promise.reject(new TerminalError('no')) });
    await it.report('a', 'terminal');
    await first.stop();
    await admin.delete(object);

    expect((await it.force('a')).controllers).toMatchObject([{ queued: true }]);
    await it.control({ reconcile });
    await expect.poll(() => it.queues.status(it.queue)).toMatchObject({ terminal: 0 });
    await expect(it.force('a')).rejects.toThrow('There is no such object');
  });

  test("running, behind its tenant's keys, waiting for a slot, and paused", async ({ expect }) => {
    await using it = await setUpOnCall({ count: 2 });
    const other = { namespace: it.namespaces[1] };
    const slot = occupier();
    await admin.create(chore(it.namespace, 'slow'));
    await it.control({ concurrency: 1, reconcile: slot.block });
    await slot.taken;
    await admin.create(chore(it.namespace, 'next'));
    await admin.create(chore(other.namespace, 'quiet'));

    await it.report('slow', 'running');
    expect(await it.report('next', 'behind-tenant')).toMatchObject({
      message: expect.stringContaining(`1 run of its tenant ${it.namespace}`),
      causes: [{ type: 'event', verb: 'add', kind: 'Chore', name: 'next' }],
    });
    await it.report('quiet', 'waiting', other);

    await it.queues.pause(it.queue);
    slot.release();
    await it.report('next', 'paused');
    await it.queues.resume(it.queue);
    expect((await it.report('next', 'reconciled')).runs.at(-1).waitedFor).toBe('pause');
  });

  test('no controller, which is also what an operator with no Redis looks like', async ({
    expect,
  }) => {
    await using it = await setUpOnCall();
    await admin.create(chore(it.namespace, 'a'));
    const env = { KUBECONFIG: it.account.kubeconfig, METRICS_ADDRESS: 'off' };
    const { logs } = await it.control({ reconcile }, { env });
    await expect
      .poll(() => logs.find(({ msg }) => msg === 'the run ended'))
      .toMatchObject({ causes: [`first-list Chore ${it.namespace}/a`], result: 'succeeded' });

    expect(await it.ask('a')).toMatchObject({
      reason: 'no-controller',
      message: expect.stringContaining('An operator with no REDIS_URL'),
      controllers: [],
    });
    await expect(it.force('a')).rejects.toThrow('No queue in this Redis');
    await expect(it.ask('a', { redisUrl: undefined })).rejects.toThrow(
      /not installed in "none"; name its namespace with --release-namespace/,
    );
  });

  test('not synced, no answer and no history', async ({ expect }) => {
    await using it = await setUpOnCall();
    await admin.create(chore(it.namespace, 'a'));
    const { queues } = await it.start((operator) =>
      operator.controller(Chore, { reconcile, watch: { fieldSelector: 'spec.unknown=1' } }),
    );
    await it.report('a', 'not-synced');

    // A queue that is worked with no controller has nobody to answer, and no source.
    const work = (name, description) =>
      it.use(queues.queue(name, { description }).work(async () => undefined, { concurrency: 1 }));
    work('mute.chore', { group: Chore.group, kind: Chore.kind });
    work('keyed.things');
    await it.report('a', 'no-answer', { queue: 'mute.chore' });
    await it.report('a', 'no-history', { queue: 'keyed.things' });
    await it.force('a', { queue: 'keyed.things' });
    await it.report('a', 'reconciled', { queue: 'keyed.things' });
    expect((await it.ask('a')).controllers.map(({ queue }) => queue)).toEqual([
      'mute.chore',
      it.queue,
    ]);
  });
});
