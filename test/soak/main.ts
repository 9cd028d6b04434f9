// Churn under faults: `npm run soak -- [--minutes 15] [--seed N] [--dir LOGS]`.
import assert from 'node:assert/strict';
import { createHash, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { findProgram, run, until } from 'coppice/testing';
import { startSandbox } from '../../apps/cli/src/sandbox/index.ts';
import { assertConverged, sample, trend } from './checks.ts';
import { Churn, tenants } from './churn.ts';

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { minutes: text, seed: text, dir: text } });
const { seed = String(randomInt(1e6)), dir } = values;
const minutes = Number(values.minutes ?? 15);
if (!(minutes >= 0.5 && minutes <= 1440)) {
  console.error('--minutes must be from 0.5 to 1440');
  process.exit(2);
}

/** A seeded chooser. Each stream has its own, so that timing does not change their choices. */
function chooser(stream) {
  let count = 0;
  return (choices) => {
    const digest = createHash('sha256').update(`${seed} ${stream} ${count++}`).digest();
    return choices[digest.readUInt32BE() % choices.length];
  };
}

console.log(`Soaking for ${minutes} minutes, with --seed ${seed}`);
await using sandbox = await startSandbox({ replicas: 2, audit: false, dir });
const { client } = sandbox.plane;
const churn = new Churn(client, chooser('churn'));
await churn.begin();

// One replica of each app is never killed, so that a leak has time to show.
const spared = sandbox.processes.filter((_, index) => index % 2 === 0);
const samples = spared.map(() => []);
const pick = chooser('faults');
const faults = {
  async 'kill a replica'() {
    const victim = pick(sandbox.processes.filter((_, index) => index % 2 === 1));
    await until('the replica to be up', () => fetch(`${victim.url}/healthz`));
    process.kill(sandbox.processes.find(({ url }) => url === victim.url).pid, 'SIGKILL');
  },
  async 'flush Redis'() {
    assert.equal(
      await run(await findProgram('valkey-cli'), ['-u', sandbox.redisUrl, 'flushall']),
      'OK\n',
    );
  },
  'restart the API server': () => sandbox.plane.restartApiServer(),
  async 'restart Redis'() {
    await sandbox.valkey.stop();
    await sleep(pick([0, 3000]));
    await sandbox.valkey.start();
  },
};

const end = performance.now() + minutes * 60_000;
const faultGapMs = Math.min(20_000, minutes * 10_000);
async function every(ms, work) {
  for (let round = 0; performance.now() + ms < end; round++) {
    await sleep(ms);
    await work(round);
  }
}
let faultCount = 0;
await Promise.all([
  every(200, () => churn.step()),
  every(faultGapMs, async (round) => {
    const [name, cause] = Object.entries(faults)[round % 4];
    console.log(
      `${process.uptime().toFixed(0).padStart(6)} s  ${name} (${churn.changes} changes so far)`,
    );
    faultCount++;
    await cause();
  }),
  every(3000, async () => {
    for (const [index, replica] of spared.entries()) samples[index].push(await sample(replica));
  }),
]);

const [leaving, ...staying] = tenants;
await churn.setScope(staying);
await churn.dropBundlesOf(leaving);
const settling = performance.now();
await until('convergence', () => assertConverged(client, churn.model, staying).then(() => true), {
  timeoutMs: 300_000,
});
const settled = ((performance.now() - settling) / 1000).toFixed(1);
console.log(`Converged ${settled} s after ${churn.changes} changes and ${faultCount} faults.`);
assert.partialDeepStrictEqual(sandbox.processes, spared, 'a replica died by itself');

const allowed = { heap: (mb) => mb * 1.25, rss: (mb) => mb * 1.15, files: (count) => count + 5 };
const judged = minutes >= 10;
for (const [index, { name }] of spared.entries()) {
  for (const [key, limit] of Object.entries(allowed)) {
    const [middle, last] = trend(samples[index], key);
    console.log(`${name.padEnd(18)} ${key.padEnd(6)} ${middle} -> ${last}`);
    if (judged && !(last <= limit(middle))) {
      console.error(`The ${key} of ${name} is not flat.`);
      process.exitCode = 1;
    }
  }
}
if (!judged) console.log('Memory and sockets are judged only in a run of 10 minutes or more.');
