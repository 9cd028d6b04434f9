import { setTimeout as sleep } from 'node:timers/promises';
import { until } from 'coppice/testing';
import type { Sandbox } from '../../../apps/cli/src/sandbox/index.ts';
import type { Figure } from '../report.ts';
import { machineTime, startReplicas, type Start, type Task } from './replicas.ts';
import { keysOf } from './subjects.ts';

const runMs = 100;
const keys = keysOf(60, 20);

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
    { name: 'SIGKILL: until its keys ran again, one leader', value: leader.rerunS, unit: 's' },
    { name: 'SIGKILL: until its keys ran again', value: shared.rerunS, unit: 's', atMost: 10 },
  ];
}

async function kill(backend: (Task & { role: 'worker' })['backend']) {
  const task = { name: 'recovery', backend, keys, concurrency: 8, runMs, again: true };
  using replicas = await startReplicas(3, { role: 'worker', ...task });
  const { starts } = replicas;
  await sleep(2_000);
  // Just after a start, the victim is sure to hold a key, and that key's lock is at its freshest.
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
  const times = [killedAt, ...since().map(({ at }) => at)].sort((a, b) => a - b);
  const pauseMs = Math.max(...times.map((at, index) => at - (times[index - 1] ?? at)));
  return { pauseMs, rerunS: (lastRerun - killedAt) / 1000 };
}
