import { setTimeout as delay } from 'node:timers/promises';
import { ConfigMap } from 'coppice/kube';
import { generationChanged, watches } from 'coppice/sources';
import * as fc from 'fast-check';
import { test } from 'vitest';
import { admin, chore, Chore, configMap, movingScope, setUp } from '../operator.fixture.ts';
import { startSlowProxy } from '../slow-proxy.fixture.ts';

const names = ['a', 'b'];
const selected = { labelSelector: 'input' };
const labelled = (namespace, name, data) => ({
  ...configMap(namespace, name, data),
  metadata: { namespace, name, labels: { input: 'yes' } },
});

const step = fc.record({
  action: fc.constantFrom('put', 'put', 'put', 'put', 'delete', 'delete', 'spec', 'move'),
  place: fc.nat(2),
  name: fc.constantFrom(...names),
  /** How long each replica takes to learn of a move. */
  delaysMs: fc.array(fc.nat(300), { minLength: 3, maxLength: 3 }),
});
const rounds = fc.array(fc.array(step, { minLength: 2, maxLength: 8 }), {
  minLength: 15,
  maxLength: 15,
});

/** Gives the same series of delays for the same seed. */
async function delays(seed, maxMs) {
  const series = await fc.sample(fc.nat(maxMs), { seed, numRuns: 997, unbiased: true });
  let next = 0;
  return () => delay(series[next++ % series.length]);
}

/**
 * The model is each Chore's `spec.n` and the value of the ConfigMap of its name. After each round of
 * changes, the latest run of every key in scope must come to have seen the model, by every way of
 * reading. So each change was seen, or a newer state. Nothing queues a key but the changes and moves.
 */
test.concurrent.for([1, 2, 3])(
  'on three replicas that lag, some later run sees every change by every way of reading (seed %i)',
  async (seed, { expect }) => {
    await using it = await setUp({ redis: true, count: 3 });
    const model = new Map();
    for (const namespace of it.namespaces) {
      await admin.create(labelled(namespace, 'constant'));
      for (const name of names) {
        await admin.create(chore(namespace, name));
        model.set(`${namespace}/${name}`, { n: 0, value: undefined });
      }
    }

    const latest = new Map();
    const running = new Set();
    const faults = [];
    const workedOn = new Set();
    const scopes = [0, 1, 2].map(() => movingScope(it.namespaces));
    for (const [replica, scope] of scopes.entries()) {
      const proxy = await startSlowProxy({
        beforeEvent: await delays(seed * 10 + replica, [10, 150, 400][replica]),
        beforeList: await delays(seed * 100 + replica, [600, 50, 300][replica]),
      });
      it.use(proxy);
      let whole, filtered, index;
      const readers = ({ cache }) => {
        whole = cache.watch(ConfigMap);
        filtered = cache.watch(ConfigMap, selected);
        return (index = filtered.index(({ metadata }) => [
          `${metadata.namespace}/${metadata.name}`,
        ]));
      };
      const register = (operator) =>
        operator.controller(Chore, {
          when: generationChanged,
          // The watch that queues keys is none of those that the run reads.
          sources: [watches(ConfigMap, (it) => [it.metadata], { metadataOnly: true }), readers],
          async reconcile({ metadata, spec }, { client, key, signal }) {
            if (running.has(key)) faults.push(`${key} ran twice at once`);
            if (index.get(`${metadata.namespace}/constant`).length === 0)
              faults.push(`${key} saw an empty index`);
            running.add(key);
            try {
              const seen = {
                n: spec.n,
                informer: whole.get(metadata)?.data.value,
                filtered: filtered.get(metadata)?.data.value,
                index: index.get(key)[0]?.data.value,
                client: (await client.find(ConfigMap, metadata))?.data.value,
              };
              if (!signal.aborted) latest.set(key, seen);
              workedOn.add(replica);
            } finally {
              running.delete(key);
            }
          },
        });
      await it.start(register, { server: proxy.server, scope: scope.source });
    }

    const inScope = new Set(it.namespaces);
    let counter = 100;
    const [script] = await fc.sample(rounds, { seed, numRuns: 1, unbiased: true });
    for (const [round, steps] of script.entries()) {
      const moves = [];
      for (const { action, place, name, delaysMs } of steps) {
        const namespace = it.namespaces[place];
        const state = model.get(`${namespace}/${name}`);
        if (action === 'move') {
          if (!inScope.delete(namespace)) inScope.add(namespace);
          moves.push(...scopes.map((it, n) => delay(delaysMs[n]).then(() => it.set([...inScope]))));
        } else if (action === 'spec') {
          await admin.patch(chore(namespace, name), { spec: { n: (state.n = ++counter) } });
        } else if (action === 'put') {
          await admin.apply(labelled(namespace, name, { value: (state.value = `${++counter}`) }));
        } else if (state.value) {
          await admin.delete(configMap(namespace, name));
          state.value = undefined;
        }
      }
      await Promise.all(moves);
      const keys = [...inScope].flatMap((namespace) => names.map((name) => `${namespace}/${name}`));
      const expected = keys.map((key) => {
        const { n, value } = model.get(key);
        return [key, { n, informer: value, filtered: value, index: value, client: value }];
      });
      await expect
        .poll(() => keys.map((key) => [key, latest.get(key)]), { message: `round ${round}` })
        .toEqual(expected);
    }
    expect(faults).toEqual([]);
    expect(workedOn.size).toBe(3);
  },
);
