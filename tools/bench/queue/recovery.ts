import { setTimeout as sleep } from 'node:timers/promises';
import { until } from 'coppice/testing';
import type { Sandbox } from '../../../apps/cli/src/sandbox/index.ts';
import type { Figure } from '../report.ts';
import { machineTime, startReplicas, type Start, type Task } from './replicas.ts';
import { keysOf } from './subjects.ts';

const runMs = 100;
const keys = keysOf(80, 40);

/** What SIGKILL of one busy replica of three costs, beside a leader with two standbys. */
export async function recovery({ plane, redisUrls }: Sandbox): Promise<Figure[]> {
  const leader = await kill({ kubeconfig: plane.kubeconfig });
  const shared = await kill({ redisUrl: redisUrls.operator });
  return [
    { name: 'SIGKILL: longest time with no start, one leader', value: leader.pauseMs, unit: 'ms' },
    {
      name: 'SIGKILL: longest time with no start, 100 ms reconciles',
      value: shared.pauseMs,
      unit: 'ms',
      atMost: 2 * runMs,
    },
    {
      name: "SIGKILL: longest between a key's runs, other tenants",
      value: shared.othersMs,
      unit: 'ms',
    },
    {
      name: "SIGKILL: the same, other keys of the dead runs' tenants",
      value: shared.siblingsMs,
      unit: 'ms',
    },
    { name: 'SIGKILL: until its keys ran again, one leader', value: leader.rerunS, unit: 's' },
    { name: 'SIGKILL: until its keys ran again', value: shared.rerunS, unit: 's', atMost: 10 },
  ];
}

async function kill(backend: (Task & { role: 'worker' })['backend']) {
  const task = { name: 'recovery', backend, keys, concurrency: 8, runMs, again: true };
  using replicas = await startReplicas(3, { role: 'worker', ...task });
  const { starts } = replicas;
  await sleep(2_000);
  // Just after a start, the victim is sure to be running a key, and that key's lock is at its freshest.
  const seen = starts.length;
  const { replica: victim } = await until('a start', () => starts.slice(seen).at(-1));
  replicas.kill(victim);
  const killedAt = machineTime();
  const since = () => starts.filter((s) => s.at > killedAt && s.replica !== victim);
  const firstOf = (all: Start[], key: string) => all.find((start) => start.key === key)?.at;
  const lastRerun = await until('every key to run again', () => {
    const all = since();
    const times = keys.map((key) => firstOf(all, key) ?? Infinity);
    return times.every(Number.isFinite) ? Math.max(...times) : undefined;
  });
  const longestGap = (all: Start[]) => {
    const times = [killedAt, ...all.map(({ at }) => at)].sort((a, b) => a - b);
    return Math.max(...times.map((at, index) => at - (times[index - 1] ?? at)));
  };
  const longestOf = (some: string[]) =>
    Math.max(...some.map((key) => longestGap(since().filter((start) => start.key === key))));
  const tenantOf = (key: string) => key.split('/')[0];
  // The queue knows best: the victim may have died holding a key that it had yet to report.
  const locked = since()
    .filter(({ recovered }) => recovered)
    .map(({ key }) => key);
  const hit = new Set(locked.map(tenantOf));
  return {
    pauseMs: longestGap(since()),
    othersMs: longestOf(keys.filter((key) => !hit.has(tenantOf(key)))),
    siblingsMs: longestOf(keys.filter((key) => hit.has(tenantOf(key)) && !locked.includes(key))),
    rerunS: (lastRerun - killedAt) / 1000,
  };
}
