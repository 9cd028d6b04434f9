// What a budget adds to the create of a Pod: alone, beside another tenant's burst, and in a large
// tree. `--namespaces` sets another size for that tree than 1,000, and `--part` runs only `one`,
// `burst` or `large`. Budgets and plain ResourceQuotas take turns, so that both meet the same load.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startRig, type Rig } from './quota/rig.ts';
import { percentile, report, type Figure } from './report.ts';

const { values: flags } = parseArgs({
  options: {
    namespaces: { type: 'string', default: '1000' },
    part: { type: 'string', multiple: true, default: ['one', 'burst', 'large'] },
  },
});
const [smallSize, burstSize, burstNamespaces, rounds] = [10, 200, 20, 5];

const median = (samples: number[]) => percentile(samples, 0.5);
const at = (names: string[], index: number) => names[index % names.length] ?? '';

/** The median time of one create in each tenant. A pause keeps one's aftermath out of the next's time. */
async function oneAtATime(rig: Rig, tenants: string[][], count = 150): Promise<number[]> {
  const times = tenants.map((): number[] => []);
  for (let index = 0; index < count; index++) {
    for (const [which, names] of tenants.entries()) {
      times[which]?.push(await rig.timePod(at(names, index * 7)));
      await sleep(5);
    }
  }
  return times.map(median);
}

/** The times of a quiet tenant's creates, one after another, for as long as a loud one's burst lasts. */
async function besideBurst(rig: Rig, loud: string[], quiet: string[]) {
  const startedAt = performance.now();
  const creates = Array.from({ length: burstSize }, (_, index) => rig.timePod(at(loud, index)));
  const burst = { ms: 0 };
  const ended = Promise.all(creates).finally(() => (burst.ms = performance.now() - startedAt));
  const times: number[] = [];
  while (burst.ms === 0) times.push(await rig.timePod(at(quiet, times.length)));
  await ended;
  return { burstMs: burst.ms, times };
}

async function one(rig: Rig, plain: string[], budget: string[]): Promise<Figure[]> {
  const [least = NaN, time = NaN] = await oneAtATime(rig, [plain, budget]);
  return [
    { name: 'A Pod under a plain quota, median', value: least, unit: 'ms' },
    { name: 'A Pod under a budget, median', value: time, unit: 'ms' },
    { name: 'Budget over plain quota', value: time / least, unit: '×', atMost: 2 },
  ];
}

async function burst(rig: Rig, plain: string[], budget: string[]): Promise<Figure[]> {
  const side = async (limit: 'plain' | 'budget', quiet: string[]) => {
    const loud = await rig.tenant(`loud${limit}`, burstNamespaces, limit);
    return { limit, quiet, loud, times: [] as number[], bursts: [] as number[] };
  };
  const sides = [await side('plain', plain), await side('budget', budget)];
  await rig.settled();
  const calm = await oneAtATime(rig, [plain, budget], 50);
  for (let round = 0; round <= rounds; round++) {
    for (const { loud, quiet, times, bursts } of sides) {
      const result = await besideBurst(rig, loud, quiet);
      await sleep(500);
      if (round === 0) continue; // It opens the connections.
      times.push(...result.times);
      bursts.push(result.burstMs);
    }
  }
  const mean = (samples: number[]) => samples.reduce((a, b) => a + b) / samples.length;
  const slowdowns = sides.map(({ times }, which) => mean(times) / (calm[which] ?? NaN));
  return [
    ...sides.flatMap(({ limit, times, bursts }, which) => [
      { name: `A burst of ${burstSize}, ${limit}, median`, value: median(bursts), unit: 'ms' },
      { name: `Another tenant's Pod meanwhile, ${limit}, mean`, value: mean(times), unit: 'ms' },
      { name: `That over its usual time, ${limit}`, value: slowdowns[which] ?? NaN, unit: '×' },
    ]),
    {
      name: 'Slowdown under budgets over that under plain quotas',
      value: (slowdowns[1] ?? NaN) / (slowdowns[0] ?? NaN),
      unit: '×',
      atMost: 1.2,
    },
  ];
}

async function large(rig: Rig, budget: string[]): Promise<Figure[]> {
  const size = Number(flags.namespaces);
  const names = await rig.tenant('large', size, 'budget');
  await rig.settled();
  // A namespace's first Pod costs the API server lookups of its own, so that one is not timed.
  const sample = names.filter((_, index) => index % Math.ceil(size / 50) === 0);
  for (const name of [...sample, ...budget]) await rig.timePod(name);
  const [small = NaN, time = NaN] = await oneAtATime(rig, [budget, sample]);
  return [
    { name: `A Pod under a budget of ${smallSize} namespaces, median`, value: small, unit: 'ms' },
    { name: `A Pod under a budget of ${size} namespaces, median`, value: time, unit: 'ms' },
    { name: 'The large over the small', value: time / small, unit: '×', atMost: 1.1 },
  ];
}

await using rig = await startRig();
const plain = await rig.tenant('plain', smallSize, 'plain');
const budget = await rig.tenant('budget', smallSize, 'budget');
await rig.settled();
await oneAtATime(rig, [plain, budget], 300); // For the compilers.
report([
  ...(flags.part.includes('one') ? await one(rig, plain, budget) : []),
  ...(flags.part.includes('burst') ? await burst(rig, plain, budget) : []),
  ...(flags.part.includes('large') ? await large(rig, budget) : []),
]);
