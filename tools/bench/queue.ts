// The workqueue's benchmark: docs/benchmarks.md. Name parts to run only those.
import { startValkey } from 'coppice/testing';
import { startSandbox } from '../../apps/cli/src/sandbox/index.ts';
import { reconcilesPerChange } from './queue/changes.ts';
import { fairness } from './queue/fairness.ts';
import { memory } from './queue/memory.ts';
import { recovery } from './queue/recovery.ts';
import { repair } from './queue/repair.ts';
import { scaling } from './queue/scaling.ts';
import { throughput } from './queue/throughput.ts';
import { report, type Figure } from './report.ts';

const onRedis = { throughput, scaling, fairness, memory };
const onSandbox = { repair, changes: reconcilesPerChange, recovery };
const known = [...Object.keys(onRedis), ...Object.keys(onSandbox)];
const asked = process.argv.length > 2 ? process.argv.slice(2) : known;
const unknown = asked.find((name) => !known.includes(name));
if (unknown) throw new Error(`there is no part "${unknown}"; choose from ${known.join(', ')}`);

const figures: Figure[] = [];

async function measure<T extends AsyncDisposable>(
  parts: Record<string, (setting: T) => Promise<Figure[]>>,
  start: () => Promise<T>,
): Promise<void> {
  const chosen = Object.entries(parts).filter(([name]) => asked.includes(name));
  if (chosen.length === 0) return;
  await using setting = await start();
  for (const [name, part] of chosen) {
    console.error(`measuring ${name}`);
    figures.push(...(await part(setting)));
  }
}

await measure(onRedis, startValkey);
await measure(onSandbox, () =>
  startSandbox({
    apps: ['hierarchy-watcher', 'scope-controller', 'example-operator'],
    replicas: 2,
    audit: false,
  }),
);
report(figures);
