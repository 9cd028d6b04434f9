import { fork } from 'node:child_process';
import { once } from 'node:events';
import { ConfigMap, Namespace, Role, ServiceAccount } from 'coppice/kube';
import { startControlPlane, until } from 'coppice/testing';
import type { Cost, Order } from './cache/child.ts';
import { inParallel, type subjects } from './cache/subjects.ts';
import { percentile, report, type Figure } from './report.ts';

/** A smaller scale, such as 0.1, is for profiling. The targets are for 1. */
const scale = Number(process.env.BENCH_SCALE ?? 1);
const [small = 0, main = 0, large = 0] = [300, 1000, 3000].map((count) =>
  Math.round(count * scale),
);
const objectsEach = 6;
const names = Array.from({ length: large }, (_, n) => `bench-${n}`);

await using plane = await startControlPlane({ audit: false });
const { client } = plane;

/** With Kubernetes' own ConfigMap and ServiceAccount, a namespace has two objects of each kind. */
async function populate(namespaces: string[]): Promise<void> {
  console.log(`creating ${namespaces.length} namespaces`);
  await inParallel(namespaces, async (namespace) => {
    const metadata = { namespace, name: 'one', labels: { app: 'bench' } };
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get', 'list'] }];
    await client.create({ ...Namespace, metadata: { name: namespace } });
    await client.create({ ...ConfigMap, metadata, data: { settings: 'x'.repeat(200) } });
    await client.create({ ...ServiceAccount, metadata });
    for (const name of ['one', 'two'])
      await client.create({ ...Role, metadata: { ...metadata, name }, rules });
  });
  for (const [kind, name] of [
    ['configmaps', 'kube-root-ca.crt'],
    ['serviceaccounts', 'default'],
  ] as const) {
    await until(`each namespace's ${name}`, async () => {
      const { items } = await client.list(kind, {
        fieldSelector: `metadata.name=${name}`,
        metadataOnly: true,
      });
      return new Set(namespaces).isSubsetOf(
        new Set(items.map(({ metadata }) => metadata.namespace)),
      );
    });
  }
}

/** A process of its own that holds the first `count` namespaces. */
async function start(subject: keyof typeof subjects, count: number) {
  console.log(`${subject}: ${count} namespaces`);
  const execArgv = [...process.execArgv, '--expose-gc'];
  const child = fork(new URL('cache/child.ts', import.meta.url), [subject, plane.kubeconfig], {
    execArgv,
  });
  const ended = new AbortController();
  child.on('exit', () => ended.abort(new Error(`${subject} has ended`)));
  const answer = async <T>() => (await once(child, 'message', { signal: ended.signal }))[0] as T;
  const ask = <T>(order: Order) => (child.send(order), answer<T>());
  await answer();
  const cost = await ask<Cost>({ hold: names.slice(0, count) });
  if (cost.objects !== count * objectsEach)
    throw new Error(`${subject} holds ${cost.objects} objects`);
  return {
    cost,
    visit: (namespace: string) => ask<number>({ visit: namespace }),
    async [Symbol.asyncDispose]() {
      if (child.kill()) await once(child, 'exit');
    },
  };
}

async function costOf(subject: keyof typeof subjects, count: number): Promise<Cost> {
  await using running = await start(subject, count);
  return running.cost;
}

/** The median of three runs, for each figure. One run is short enough for noise to halve or double it. */
async function typicalCostOf(count: number): Promise<Cost> {
  return medianOf([
    await costOf('coppice', count),
    await costOf('coppice', count),
    await costOf('coppice', count),
  ]);
}

/** Coppice's cost and the floor's, which take turns, since their ratio has a narrow target. */
async function comparedCostsOf(count: number): Promise<[Cost, Cost]> {
  const [ours, bare]: [Cost[], Cost[]] = [[], []];
  while (ours.length < 5) {
    ours.push(await costOf('coppice', count));
    bare.push(await costOf('bare', count));
  }
  return [medianOf(ours), medianOf(bare)];
}

function medianOf(runs: Cost[]): Cost {
  const median = (of: keyof Cost) =>
    percentile(
      runs.map((run) => run[of]),
      0.5,
    );
  return {
    ...runs[0],
    ms: median('ms'),
    cpuMs: median('cpuMs'),
    addedMb: median('addedMb'),
  } as Cost;
}

/** Median times to add a namespace. The three take turns, so that they meet the same server. */
async function timeAdding(namespace: string) {
  await using few = await start('coppice', 10);
  await using many = await start('coppice', main);
  await using floor = await start('bare', main);
  const samples: number[][] = [];
  for (let round = 0; round < 300; round++) {
    samples.push([
      await few.visit(namespace),
      await many.visit(namespace),
      await floor.visit(namespace),
    ]);
  }
  // The first rounds warm up the compiler in the process that has done least.
  const median = (n: number) =>
    percentile(
      samples.slice(100).map((sample) => sample[n] ?? NaN),
      0.5,
    );
  return { few: median(0), many: median(1), floor: median(2) };
}

const figuresOf = (who: string, cost: Cost): Figure[] => [
  { name: `${who}: time to sync`, value: cost.ms / 1000, unit: 's' },
  { name: `${who}: CPU`, value: cost.cpuMs / 1000, unit: 's' },
  { name: `${who}: added memory`, value: cost.addedMb, unit: 'MB' },
  { name: `${who}: of that, live heap`, value: cost.heapMb, unit: 'MB' },
  { name: `${who}: sockets`, value: cost.sockets },
];

await populate(names.slice(0, main + 1));
const [ours, bare] = await comparedCostsOf(main);
const adding = await timeAdding(`bench-${main}`);
const stock = await costOf('stock', main);
const least = await typicalCostOf(small);
await populate(names.slice(main + 1));
const most = await typicalCostOf(large);
const growth = (of: keyof Cost) => most[of] / large / (least[of] / small);

report([
  ...figuresOf(`Stock informers, ${main} namespaces`, stock),
  ...figuresOf(`Bare HTTP/2, ${main}`, bare),
  ...figuresOf(`Coppice, ${small}`, least),
  ...figuresOf(`Coppice, ${main}`, ours).slice(0, -1),
  { name: `Coppice, ${main}: sockets`, value: ours.sockets, atMost: 40 },
  ...figuresOf(`Coppice, ${large}`, most),
  {
    name: "Coppice's CPU over bare HTTP/2's",
    value: ours.cpuMs / bare.cpuMs,
    unit: '×',
    atMost: 1.35,
  },
  { name: "Stock's CPU over Coppice's", value: stock.cpuMs / ours.cpuMs, unit: '×', atLeast: 8 },
  {
    name: "Stock's memory over Coppice's",
    value: stock.addedMb / ours.addedMb,
    unit: '×',
    atLeast: 6,
  },
  { name: `Adding a namespace to ${main}`, value: adding.many, unit: 'ms' },
  { name: 'That, over bare HTTP/2', value: adding.many / adding.floor, unit: '×', atMost: 2 },
  { name: 'That, over adding one to 10', value: adding.many / adding.few, unit: '×', atMost: 1.5 },
  { name: `CPU a namespace, ${large} over ${small}`, value: growth('cpuMs'), unit: '×', atMost: 1 },
  {
    name: `Memory a namespace, ${large} over ${small}`,
    value: growth('addedMb'),
    unit: '×',
    atMost: 1,
  },
]);
