// 5,000 checks at 10 s on two replicas, while a tenth of one tenant's targets hang.
// docs/benchmarks.md has the method. An argument sets another number of checks.
import { sleep, systemClock } from '#base';
import { HealthCheck } from 'coppice/sources';
import { until } from 'coppice/testing';
import { startSandbox } from '../../apps/cli/src/sandbox/index.ts';
import { addTenant } from './health/tenant.ts';
import { startTargets } from './health/targets.ts';
import { percentile, report } from './report.ts';

const total = Number(process.argv[2] ?? 5_000);
const intervalMs = 10_000;
const intervals = 4;
const noisy = 'noisy';
const tenants = [noisy, 'quiet-1', 'quiet-2', 'quiet-3', 'quiet-4'];
const perTenant = total / tenants.length;
if (!Number.isInteger(perTenant / 10) || perTenant <= 0) {
  throw new Error('the number of checks must be a multiple of 50');
}

await using sandbox = await startSandbox({
  replicas: 2,
  apps: ['hierarchy-watcher', 'health-observer'],
  values: { health: { maxChecksPerTenant: perTenant } },
  audit: false,
});
const { client } = sandbox.plane;
await using targets = await startTargets();

/** The sum of a metric over the observer's replicas. */
async function metric(name: string, filter = ''): Promise<number> {
  const urls = sandbox.processes.filter((it) => it.name === 'health-observer').map((it) => it.url);
  const texts = await Promise.all(urls.map(async (url) => (await fetch(`${url}/metrics`)).text()));
  return texts
    .flatMap((text) => text.split('\n'))
    .filter((line) => line.split(/[{ ]/)[0] === name && line.includes(filter))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

async function usage() {
  const names = ['controller_runtime_reconcile_total', 'process_cpu_seconds_total'];
  const [reconciles = NaN, cpu = NaN] = await Promise.all(names.map((name) => metric(name)));
  if (!(reconciles >= total && cpu > 0)) throw new Error(`one of ${names.join(', ')} is missing`);
  return { reconciles, cpu };
}

async function countOf(health: string): Promise<number> {
  await sleep(systemClock, 1_000);
  return metric('coppice_health_checks', `health="${health}"`);
}

// Creating the checks first keeps the probes from slowing the set-up.
await sandbox.stopApp('health-observer');
const pathsOf = (tenant: string) => Array.from({ length: perTenant }, (_, i) => `/${tenant}/${i}`);
await Promise.all(tenants.map((name) => addTenant(client, name, targets.port, pathsOf(name))));
console.log(`${total} checks exist after ${process.uptime().toFixed(0)} s`);
await sandbox.startApp('health-observer');
const patiently = { timeoutMs: 600_000 };
await until('all to be Healthy', async () => (await countOf('Healthy')) === total, patiently);
console.log(`all are Healthy after ${process.uptime().toFixed(0)} s`);

const hanging = pathsOf(noisy).filter((_, i) => i % 10 === 0);
targets.hang(hanging);
await until(
  'the hangs to show',
  async () => (await countOf('Unhealthy')) >= hanging.length,
  patiently,
);
await sleep(systemClock, 2_000);

const [before, start] = [await usage(), performance.now()];
await sleep(systemClock, intervals * intervalMs);
const [end, after] = [performance.now(), await usage()];
await sleep(systemClock, 1_000);

/** For each probe in the window, the time since the one before. */
const gapsOf = (path: string) =>
  targets
    .arrivals(path)
    .flatMap((at, i, all) => (at >= start && at < end ? [at - (all[i - 1] ?? -Infinity)] : []));
const errors = (paths: string[]) => paths.flatMap(gapsOf).map((gap) => Math.abs(gap - intervalMs));
const all = tenants.flatMap(pathsOf);
const quiet = errors(tenants.filter((name) => name !== noisy).flatMap(pathsOf));
// A probe at the very edge of the window may fall on either side of it.
const isOff = (path: string) =>
  gapsOf(path).length < intervals - 1 || errors([path]).some((error) => error > intervalMs / 2);
const probes = all.flatMap(gapsOf).length;
const { items } = await client.list(HealthCheck);
const isWrong = ({ spec, status }: HealthCheck) =>
  status?.health !== (hanging.includes(spec.http?.path ?? '') ? 'Unhealthy' : 'Healthy');

report([
  { name: 'Checks', value: items.length },
  {
    name: 'Probes per check per interval',
    value: probes / total / ((end - start) / intervalMs),
    atLeast: 0.99,
    atMost: 1.01,
  },
  { name: 'Checks with a missed or doubled probe', value: all.filter(isOff).length, atMost: 0 },
  { name: 'Other tenants: error in the gap, median', value: percentile(quiet, 0.5), unit: 'ms' },
  {
    name: 'Other tenants: error in the gap, p99, of the interval',
    value: (percentile(quiet, 0.99) / intervalMs) * 100,
    unit: '%',
    atMost: 5,
  },
  { name: 'Other tenants: error in the gap, worst', value: percentile(quiet, 1), unit: 'ms' },
  {
    name: 'The tenant that hangs: error in the gap, p99',
    value: percentile(errors(pathsOf(noisy)), 0.99),
    unit: 'ms',
  },
  {
    name: 'Checks with the wrong health',
    value: items.filter(isWrong).length,
    atMost: 0,
  },
  { name: 'Reconciles', value: after.reconciles - before.reconciles, atMost: 0 },
  { name: 'Observer CPU per probe', value: ((after.cpu - before.cpu) / probes) * 1000, unit: 'ms' },
  {
    name: 'Memory per replica',
    value: (await metric('process_resident_memory_bytes')) / 2 / 2 ** 20,
    unit: 'MiB',
  },
]);
