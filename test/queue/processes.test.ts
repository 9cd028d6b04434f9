import { connectRedis, redisAclRules } from 'coppice/redis';
import { createLogger } from 'coppice/telemetry';
import { startValkey, until } from 'coppice/testing';
import { QueueAdmin } from 'coppice/workqueue';
import { test } from 'vitest';
import { now, startFleet, type Step } from './fleet.fixture.ts';

const name = 'test.replicas';
const deadlineMs = 5_000;
const config = `user coppice-ns-default on >secret ${redisAclRules('coppice', 'default').operator}\nrepl-diskless-sync-delay 0`;
const quiet = { telemetry: { log: createLogger({ level: 'silent' }) } };
const keys = Array.from({ length: 40 }, (_, n) => `tenant-${n % 5}/${n}`);

/** A primary, its replica and a sentinel. */
async function startSentinel() {
  const stack = new AsyncDisposableStack();
  const first = stack.use(await startValkey({ config }));
  const second = stack.use(await startValkey({ config }));
  const replica = stack.use(connectRedis(second.url, quiet)).client;
  await replica.replicaof('127.0.0.1', first.port);
  await until('replication', async () => /master_link_status:up/.test(await replica.info()));
  const sentinel = stack.use(
    await startValkey({
      args: ['--sentinel'],
      config: `sentinel monitor main 127.0.0.1 ${first.port} 1
        sentinel down-after-milliseconds main 3000\nsentinel failover-timeout main 5000`,
    }),
  );
  await until('the sentinel', () => /\+(slave|replica) /.test(sentinel.output()));
  const url = `redis+sentinel://127.0.0.1:${sentinel.port}/main`;
  return { first, second, sentinel, url, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

/** The writes that a run started after a later run of its key had begun. */
function overtaken(journal: Step[]) {
  const newest = new Map<string, string>();
  return journal
    .toSorted((a, b) => a.at - b.at)
    .filter((step) => {
      if (step.what === 'start') newest.set(step.key, step.id);
      return step.what === 'write' && newest.get(step.key) !== step.id;
    });
}

test.concurrent(
  'every key converges through kills, pauses and losses of Redis',
  async ({ expect }) => {
    await using servers = await startSentinel();
    await using root = connectRedis(servers.url, quiet);
    await using fleet = await startFleet(
      servers.url.replace('://', '://coppice-ns-default:secret@'),
    );
    const admin = new QueueAdmin(root);
    const status = () => admin.status(name);

    /** Runs `fault` while objects change and `slow/run` is in progress, and waits for all to converge. */
    async function through(fault: (slow: Step) => Promise<unknown>) {
      const version = fleet.change('slow/run');
      const slow = await fleet.until('the slow run', () =>
        fleet.journal().find((step) => step.version === version),
      );
      let index = 0;
      const churn = setInterval(() => fleet.change(keys[(index += 7) % keys.length]), 25);
      try {
        await fault(slow);
      } finally {
        clearInterval(churn);
      }
      await fleet.until('convergence', () => fleet.stale().every((key) => key === 'slow/run'));
    }
    const takenOver = (slow: Step) =>
      fleet.until('the slow key to run elsewhere', () =>
        fleet
          .journal()
          .some(
            (s) => s.what === 'write' && s.key === slow.key && s.at > slow.at && s.pid !== slow.pid,
          ),
      );
    const refused = (slow: Step) =>
      fleet.until('the slow run to be refused a write', () =>
        fleet.journal().some((step) => step.id === slow.id && step.what === 'refused'),
      );
    /** Leaves every key waiting in Redis and nowhere else, so that only a reset can save it. */
    async function pileUp() {
      await until('a pause', () => admin.pause(name).then(() => true));
      for (const key of keys) fleet.change(key);
      await until('a backlog', async () => (await status()).depth >= keys.length);
    }

    /** The replicas put back the pause that Redis lost. */
    async function resume() {
      await until('the pause to be restored', async () => (await status()).paused);
      await until('a resume', () => admin.resume(name));
    }

    for (const key of keys) fleet.change(key);
    for (let n = 0; n < 3; n++) fleet.start();
    await fleet.until('three workers', async () => (await status()).workers === 3);

    await through(async (slow) => {
      fleet.processes.get(slow.pid)!.kill('SIGKILL');
      await takenOver(slow);
    });
    await through(async (slow) => {
      const paused = fleet.processes.get(slow.pid)!;
      paused.kill('SIGSTOP');
      const deadline = now() + deadlineMs;
      await takenOver(slow);
      paused.kill('SIGCONT');
      await refused(slow);
      const writes = fleet.journal().filter(({ id, what }) => id === slow.id && what === 'write');
      expect(writes.filter(({ at }) => at > deadline)).toEqual([]);
    });
    expect(overtaken(fleet.journal())).toEqual([]);

    // The replica is cut off first, so the failover loses the pause and the whole backlog.
    process.kill(servers.second.pid, 'SIGSTOP');
    await root.client.call('CLIENT', 'KILL', 'TYPE', 'replica');
    await pileUp();
    await servers.first.stop();
    process.kill(servers.second.pid, 'SIGCONT');
    await until('a failover', () => servers.sentinel.output().includes('+switch-master'));
    await resume();
    await fleet.until('convergence', () => fleet.stale().every((key) => key === 'slow/run'));
    const logs = [...fleet.processes.values()].map((replica) => replica.output());
    expect(logs.join('')).toContain('Redis has lost data');

    for (const lose of [
      () => root.client.flushall(),
      () => servers.second.stop().then(() => servers.second.start()),
    ]) {
      let run: Step | undefined;
      await through(async (slow) => (run = slow));
      await pileUp();
      await lose();
      await refused(run!);
      await resume();
    }

    await fleet.until('every key at its last version', async () => {
      const { depth, running, delayed, failing, workers } = await status();
      return (
        fleet.stale().length + depth + delayed + failing === 0 && running === 1 && workers === 2
      );
    });
    expect(overtaken(fleet.journal())).toEqual([]);
  },
);

test.concurrent(
  'a key that kills its process does not keep the others down',
  async ({ expect }) => {
    await using valkey = await startValkey({ config });
    await using redis = connectRedis(valkey.url, quiet);
    await using fleet = await startFleet(
      valkey.url.replace('://', '://coppice-ns-default:secret@'),
    );
    const admin = new QueueAdmin(redis);
    fleet.change('bad/poison');
    let replica = fleet.start();
    const supervised = (what: string, check: () => unknown) =>
      fleet.until(what, () => {
        if (!replica.running) replica = fleet.start();
        return check();
      });

    await supervised('a quarantine', async () => (await admin.failing(name))[0]?.quarantined);
    for (const key of ['bad/poison', ...keys]) fleet.change(key);
    await supervised('the other keys', () => fleet.stale().length === 1);
    expect(fleet.stale()).toEqual(['bad/poison']);
    const [poison] = await admin.failing(name);
    expect(poison).toMatchObject({ key: 'bad/poison', error: expect.stringContaining('died') });
  },
);
