// One replica, as a process: `replica.fixture.ts REDIS_URL DIR`. DIR/changes stands for the source
// of truth, with a line `KEY VERSION` for each change. DIR/journal gets a line for what each run does.
import { randomUUID } from 'node:crypto';
import { appendFileSync, openSync, readSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectRedis } from 'coppice/redis';
import { redisQueues, type Run } from 'coppice/workqueue';

const [url, dir] = process.argv.slice(2);
const queue = redisQueues(connectRedis(url)).queue('test.replicas');
const cache = new Map<string, number>();
const changes = openSync(`${dir}/changes`, 'r');
const buffer = Buffer.alloc(2 ** 22);
let partial = '';

function watch(initial = false) {
  const text = partial + buffer.toString('utf8', 0, readSync(changes, buffer));
  const lines = text.split('\n');
  partial = lines.pop()!;
  for (const [key, version] of lines.map((line) => line.split(' '))) {
    cache.set(key, Number(version));
    queue.add(key, initial ? { priority: 'low' } : { event: version, versions: { all: version } });
  }
}

/** Journals a step if the run still has its lock. The time is the machine's, and is read first. */
function step(run: Run, id: string, what: string, version?: number) {
  const at = Number(process.hrtime.bigint() / 1000n) / 1000;
  const note = (what: string) =>
    appendFileSync(
      `${dir}/journal`,
      `${JSON.stringify({ what, id, key: run.key, version, at, pid: process.pid })}\n`,
    );
  try {
    run.assertHeld();
  } catch (error) {
    note('refused');
    throw error;
  }
  note(what);
}

watch(true);
setInterval(watch, 20);
queue.onReset((options) => cache.forEach((_, key) => queue.add(key, options)));
queue.work(
  async (run) => {
    const id = randomUUID();
    step(run, id, 'start');
    if (run.key === 'bad/poison') process.kill(process.pid, 'SIGKILL');
    while ((cache.get(run.key) ?? 0) < Number(run.versions.all ?? 1)) await sleep(5);
    const version = cache.get(run.key);
    // It never looks at its signal. The key `slow/run` goes on writing until it next changes.
    do {
      await sleep(20);
      step(run, id, 'write', version);
    } while (run.key === 'slow/run' && cache.get(run.key) === version);
    if (Math.random() < 0.1) {
      step(run, id, 'write', 0);
      throw new Error('failed halfway, leaving the object wrong');
    }
    return undefined;
  },
  { concurrency: 4 },
);
