import { setTimeout as sleep } from 'node:timers/promises';
import { createLogger } from 'coppice/telemetry';
import { sharedControlPlane, startFaultProxy } from 'coppice/testing';
import { describe, test } from 'vitest';
import { KubeClient, lead, Lease } from './index.ts';
import { LeaseLock } from './lease.ts';

const plane = await sharedControlPlane();
const namespace = await plane.createNamespace('lease');

function candidate(name, { client = plane.client, work = () => undefined, ...options } = {}) {
  const abort = new AbortController();
  const terms = [];
  const telemetry = { log: createLogger({ level: 'silent' }), ...options.telemetry };
  const done = lead(
    { client, namespace, name, signal: abort.signal, ...options, telemetry },
    (term) => {
      terms.push(term);
      return work(term);
    },
  );
  const stop = () => (abort.abort(), done);
  return { terms, stop, [Symbol.asyncDispose]: stop };
}

/** A client whose writes take `state.ms` to reach the server, as they do when etcd is slow. */
function slowWriter(ms) {
  const state = { ms, writes: 0 };
  const slowly = (verb) => async (lease, options) => {
    await sleep(state.ms, undefined, options);
    const written = await plane.client[verb](lease, options);
    state.writes++;
    return written;
  };
  const find = (...args) => plane.client.find(...args);
  return Object.assign(state, { find, create: slowly('create'), update: slowly('update') });
}

describe.concurrent('when writes to the Lease take 3.2 s', () => {
  test.for([6_000, undefined])(
    'one of two candidates leads without a break, with durationMs: %s',
    async (durationMs, { expect }) => {
      const clients = [slowWriter(3_200), slowWriter(3_200)];
      const name = `slow-${durationMs ?? 'default'}`;
      await using first = candidate(name, { client: clients[0], durationMs });
      await using second = candidate(name, { client: clients[1], durationMs });
      await expect.poll(() => clients[0].writes + clients[1].writes).toBeGreaterThanOrEqual(5);
      const terms = [...first.terms, ...second.terms];
      expect(terms.map(({ signal }) => signal.aborted)).toEqual([false]);
      for (const client of clients) client.ms = 0;
    },
  );

  test('the leader goes on, and its Lease is short again once they are fast', async ({
    expect,
  }) => {
    const client = slowWriter(0);
    const seconds = async () =>
      (await plane.client.get(Lease, { namespace, name: 'slowed' })).spec.leaseDurationSeconds;
    await using holder = candidate('slowed', { client });
    await expect.poll(() => holder.terms).toHaveLength(1);
    client.ms = 3_200;
    await expect.poll(seconds).toBeGreaterThan(12);
    await expect.poll(() => holder.terms.at(-1).signal.aborted).toBe(false);
    client.ms = 0;
    await expect.poll(seconds).toBe(7);
  });
});

describe.concurrent('an election', () => {
  test('passes on when the holder stops, after its work has ended', async ({ expect }) => {
    const work = Promise.withResolvers();
    await using first = candidate('handover', { work: () => work.promise, durationMs: 14_000 });
    await expect.poll(() => first.terms).toHaveLength(1);
    const holder = async () =>
      (await plane.client.get(Lease, { namespace, name: 'handover' })).spec.holderIdentity;
    const before = await holder();
    await using second = candidate('handover');
    const stopping = first.stop();
    expect(first.terms[0].signal.aborted).toBe(true);
    expect(await holder()).toBe(before);
    work.resolve();
    await stopping;
    expect(await holder()).not.toBe(before);
    await expect.poll(() => second.terms).toHaveLength(1);
    expect(second.terms[0].epoch).toBeGreaterThan(first.terms[0].epoch);
  });

  test('ends the term of a holder that is cut off before the next one begins', async ({
    expect,
  }) => {
    await using proxy = await startFaultProxy(plane);
    const kubeconfig = plane.kubeconfigFor({ server: `https://127.0.0.1:${proxy.port}` });
    await using client = await KubeClient.connect({ kubeconfig });
    await using first = candidate('cut', { client, durationMs: 4_000 });
    await expect.poll(() => first.terms).not.toHaveLength(0);
    proxy.swallow();
    let overlapped;
    await using _second = candidate('cut', {
      work: () => void (overlapped = !first.terms.at(-1).signal.aborted),
    });
    await expect.poll(() => overlapped).toBe(false);
  });

  test('refuses a holder that was paused past its deadline, before any timer fires', async ({
    expect,
  }) => {
    let skew = 0;
    const after = (ms, callback) => clearTimeout.bind(null, setTimeout(callback, ms));
    const clock = { now: () => performance.now() + skew, after };
    await using holder = candidate('paused', { telemetry: { clock }, durationMs: 60_000 });
    await expect.poll(() => holder.terms).toHaveLength(1);
    holder.terms[0].assertHeld();
    skew = 60_000;
    expect(() => holder.terms[0].assertHeld()).toThrow('was not renewed in time');
  });

  test('has a greater epoch after the Lease is deleted', async ({ expect }) => {
    const epochs = [];
    for (let round = 0; round < 2; round++) {
      const holder = candidate('deleted');
      await expect.poll(() => holder.terms).toHaveLength(1);
      await holder.stop();
      epochs.push(holder.terms[0].epoch);
      await plane.client.delete({ ...Lease, metadata: { namespace, name: 'deleted' } });
    }
    expect(epochs[1]).toBeGreaterThan(epochs[0]);
  });

  test('makes a former holder wait for the present one, if a restore gives it the Lease back', async ({
    expect,
  }) => {
    let now = 0;
    const name = { namespace, name: 'restored' };
    const [former, present] = [7_000, 60_000].map(
      (durationMs) => new LeaseLock(plane.client, name, durationMs, { now: () => now }),
    );
    const { signal } = new AbortController();
    await former.tryAcquire(signal);
    const { spec } = await plane.client.get(Lease, name);
    await former.release(signal);
    expect(await present.tryAcquire(signal)).toMatchObject({ acquired: true });
    expect(await former.tryAcquire(signal)).toEqual({ acquired: false, freeInMs: 60_000 });

    await plane.client.update({ ...(await plane.client.get(Lease, name)), spec });
    now = 20_000;
    expect(await former.tryAcquire(signal)).toEqual({ acquired: false, freeInMs: 40_000 });
    now = 60_000;
    expect(await former.tryAcquire(signal)).toMatchObject({ acquired: true });
  });

  test('lets another candidate lead when the work throws', async ({ expect }) => {
    await using broken = candidate('throws', { work: () => Promise.reject(new Error('broken')) });
    await expect.poll(() => broken.terms).not.toHaveLength(0);
    await using sound = candidate('throws');
    await expect.poll(() => sound.terms).toHaveLength(1);
  });
});
