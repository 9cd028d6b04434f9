import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { startProcess, tempDir, until, type RunningProcess } from 'coppice/testing';

export interface Step {
  what: 'start' | 'write' | 'refused';
  id: string;
  key: string;
  version?: number;
  at: number;
  pid: number;
}

/** The machine's monotonic clock, which the journal uses too. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

/** Replica processes on one queue, the objects that they reconcile, and their journal. */
export async function startFleet(url: string) {
  const stack = new AsyncDisposableStack();
  const dir = stack.use(await tempDir()).path;
  for (const file of ['changes', 'journal']) writeFileSync(`${dir}/${file}`, '');
  const versions = new Map<string, number>();
  const processes = new Map<number, RunningProcess>();
  const steps: Step[] = [];
  let latest = 0;

  function journal() {
    const lines = readFileSync(`${dir}/journal`, 'utf8').split('\n').slice(steps.length, -1);
    for (const line of lines) steps.push(JSON.parse(line));
    return steps;
  }

  /** As with a precondition, a write that lands after a later run has begun changes nothing. */
  function stale() {
    const starts = journal().filter(({ what }) => what === 'start');
    const newest = new Map(starts.sort((a, b) => a.at - b.at).map(({ key, id }) => [key, id]));
    const writes = steps.filter(({ what, key, id }) => what === 'write' && newest.get(key) === id);
    const written = new Map(writes.map(({ key, version }) => [key, version]));
    return [...versions].filter(([key, version]) => written.get(key) !== version).map(([k]) => k);
  }

  return {
    processes,
    journal,
    stale,
    start() {
      const script = `${import.meta.dirname}/replica.fixture.ts`;
      const args = ['--conditions=coppice-source', script, url, dir];
      const replica = stack.use(startProcess({ command: process.execPath, args }));
      processes.set(replica.pid, replica);
      return replica;
    },
    change(key: string) {
      versions.set(key, ++latest);
      appendFileSync(`${dir}/changes`, `${key} ${latest}\n`);
      return latest;
    },
    until: <T>(what: string, check: () => T) =>
      until(what, check, {
        detail: () =>
          [`stale: ${stale()}`, ...processes.values().map((p) => p.output())].join('\n'),
      }),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}
