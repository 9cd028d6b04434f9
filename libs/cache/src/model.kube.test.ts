import { systemClock } from '#base';
import { ConfigMap, NotFoundError, Secret } from 'coppice/kube';
import { sharedControlPlane, startFaultProxy } from 'coppice/testing';
import * as fc from 'fast-check';
import { test } from 'vitest';
import { openCache } from './cache.fixture.ts';
import { History } from './history.fixture.ts';
import { allNamespaces } from './index.ts';
import { startRelay } from './relay.fixture.ts';

const plane = await sharedControlPlane();
const { client } = plane;

const place = fc.nat(3);
const step = fc.oneof(
  {
    weight: 8,
    arbitrary: fc.record({
      act: fc.constantFrom('write', 'write', 'delete'),
      kind: fc.nat(1),
      place,
      name: fc.nat(2),
    }),
  },
  { weight: 3, arbitrary: fc.record({ act: fc.constantFrom('add', 'remove'), place }) },
  {
    weight: 1,
    arbitrary: fc.record({
      act: fc.constant('set'),
      places: fc.option(fc.array(place), { freq: 3 }),
    }),
  },
  {
    weight: 2,
    arbitrary: fc.record({ act: fc.constantFrom('watch', 'watch', 'unwatch'), kind: fc.nat(1) }),
  },
  {
    weight: 1,
    arbitrary: fc.record({ act: fc.constantFrom('disconnect', 'check'), resets: fc.nat(2) }),
  },
);

test.concurrent.for([1, 2, 3, 4])(
  'the cache and every handler end equal to the server: seed %i',
  async (seed, { expect }) => {
    const names = await Promise.all([0, 1, 2, 3].map(() => plane.createNamespace('model')));
    const labels = { model: names[0] };
    const labelSelector = { matchLabels: labels };
    const kinds = [ConfigMap, Secret];
    // Odd seeds lose HTTP/2 connections. Even ones are also refused, over HTTP/1.1.
    const refusals = [];
    await using proxy = await startFaultProxy(plane);
    await using relay = await startRelay(plane, (url, response) => {
      const refused = url.searchParams.has('labelSelector') && refusals.length > 0;
      if (refused) response.writeHead(refusals.shift()).end();
    });
    const direct = {
      kubeconfig: plane.kubeconfigFor({ server: `https://127.0.0.1:${proxy.port}` }),
    };
    // Backoffs, which are at most 15 s, pass quickly. Time-outs, which are longer, do not.
    const after = (ms, callback) => systemClock.after(ms <= 15_000 ? ms / 30 : ms, callback);
    await using it = await openCache(seed % 2 ? direct : relay, {
      pageSize: 2,
      clock: { ...systemClock, after },
    });
    const { cache } = it;
    const [holders, histories] = [[], []];
    const reallyDeleted = new Set();
    let scope = new Set();
    let writes = 0;

    const target = ({ kind, place, name }) => ({
      ...kinds[kind],
      metadata: { namespace: names[place], name: `o${name}`, labels },
    });
    const acts = {
      write: (at) => client.apply({ ...target(at), data: { n: btoa(`${writes++}`) } }),
      async delete(at) {
        try {
          const object = await client.get(kinds[at.kind], target(at).metadata);
          reallyDeleted.add(object.metadata.uid);
          await client.delete(object);
        } catch (error) {
          if (!(error instanceof NotFoundError)) throw error;
        }
      },
      add({ place }) {
        scope?.add(names[place]);
        cache.addNamespace(names[place]);
      },
      remove: ({ place }) => scope?.delete(names[place]) && cache.removeNamespace(names[place]),
      set({ places }) {
        scope = places && new Set(places.map((n) => names[n]));
        cache.setNamespaces(scope ?? allNamespaces);
      },
      watch({ kind }) {
        const [informer, history] = [cache.watch(kinds[kind], { labelSelector }), new History()];
        // Every other handler is slow, so that its events queue up behind the store.
        const slow = histories.push(history) % 2;
        informer.addEventHandler(async (event) => {
          if (slow) await new Promise((resolve) => setTimeout(resolve, 3));
          history.apply(event);
        });
        holders.push({ kind, informer, history });
      },
      unwatch: () => holders.shift()?.informer[Symbol.dispose](),
      disconnect({ resets }) {
        proxy.reset(resets);
        refusals.splice(0, Infinity, ...[410, 403, 410, 404, 500, 410].slice(resets * 2));
        relay.cut();
      },
      async check() {
        for (const { kind, informer, history } of holders) {
          const { items } = await client.list(kinds[kind], { labelSelector });
          const truth = History.versionsOf(
            items.filter(({ metadata }) => scope?.has(metadata.namespace) ?? true),
          );
          await expect
            .poll(() => History.versionsOf(informer.list()), { interval: 10 })
            .toEqual(truth);
          await expect.poll(() => history.versions(), { interval: 10 }).toEqual(truth);
        }
      },
    };

    for (const next of await fc.sample(step, { seed, numRuns: 250, unbiased: true }))
      await acts[next.act](next);
    for (const kind of [0, 1]) acts.watch({ kind });
    await acts.check();
    expect(histories.flatMap(({ faults }) => faults)).toEqual([]);
    const reported = new Set(histories.flatMap(({ deleted }) => [...deleted]));
    expect(reported.size).toBeGreaterThan(0);
    expect([...reported.difference(reallyDeleted)]).toEqual([]);
  },
);
