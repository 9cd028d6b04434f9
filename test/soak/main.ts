// Churn under faults: `npm run soak -- [--minutes 15] [--seed N] [--dir LOGS]`.
import assert from 'node:assert/strict';
import { createHash, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { KubeClient, RoleBinding } from 'coppice/kube';
import { until } from 'coppice/testing';
import { appNames } from '../../apps/cli/src/installation.ts';
import { startWorld } from '../gateway/world.fixture.ts';
import { grant, manifest } from '../hierarchy/cluster.fixture.ts';
import { spendBudget } from './budget.ts';
import { assertApplied, assertConverged, assertRevoked, sample, trend } from './checks.ts';
import { Churn, tenants } from './churn.ts';
import { faultsOf, sparedIn } from './faults.ts';
import { runPolicyEngine } from './policy-engine.ts';
import { grantAndRevoke } from './revocations.ts';
import { misbehave, rogue } from './rogue.ts';
import { runStockController } from './stock.ts';

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { minutes: text, seed: text, dir: text } });
const { seed = String(randomInt(1e6)), dir } = values;
const minutes = Number(values.minutes ?? 15);
if (!(minutes >= 0.5 && minutes <= 1440)) {
  console.error('--minutes must be from 0.5 to 1440');
  process.exit(2);
}

/** A seeded chooser. Each purpose has its own, so that timing does not change their choices. */
function chooser(purpose) {
  let count = 0;
  return (choices) => {
    const digest = createHash('sha256').update(`${seed} ${purpose} ${count++}`).digest();
    return choices[digest.readUInt32BE() % choices.length];
  };
}

console.log(`Soaking for ${minutes} minutes, with --seed ${seed}`);
const world = await startWorld({
  apps: appNames,
  replicas: 2,
  audit: false,
  dir,
  values: {
    scope: {
      operatorNamespaces: ['bundles-system', 'operators'],
      clusterRoles: ['bundles', 'stock'],
    },
  },
});
await using stack = new AsyncDisposableStack();
const { sandbox, admin } = stack.use(world);
const churn = new Churn(admin, chooser('churn'));

async function tenantAdmin(tenant) {
  const name = `${tenant}-admin`;
  const { kubeconfig } = await sandbox.plane.serviceAccount('default', name);
  await admin.create(manifest(RoleBinding, `${tenant}/${name}`, grant('admin', name)));
  return stack.use(await KubeClient.connect({ kubeconfig, env: {} }));
}
const context = (purpose) => ({ admin, churn, pick: chooser(purpose), stack, tenantAdmin, world });
const policyEngine = await runPolicyEngine(context('policy'), [...tenants, rogue]);
await churn.begin();
const misbehaving = await misbehave(context('rogue'));
const budget = await spendBudget(context('budget'));
const stock = await runStockController(context('stock'));
const revocations = grantAndRevoke(context('revocations'), [...tenants, rogue]);

const spared = sparedIn(sandbox);
const measured = [...spared, stock.gateway];
const samples = measured.map(() => []);

let previous = Promise.resolve();
/** Runs changes and checks one at a time, so that a check sees a model that is not changing. */
const serially = (work) => (previous = previous.then(work));
const eventually = (what, check, timeoutMs = 300_000) =>
  until(what, () => Promise.try(check).then(() => true), { timeoutMs });
/** A broken watch may delay a revocation by 30 s, and the last fault may not be over. */
const everyRevocation = () =>
  eventually(
    'every revocation',
    () => Promise.all([revocations.check(), assertRevoked(admin, churn)]),
    60_000,
  );

// A wipe queues everything again, and so would hide an event that an earlier fault had lost.
const beforeWipe = () =>
  serially(() => eventually('every Bundle', () => assertApplied(admin, churn)));
let podsMayChange = true;
async function withPodsSettled(fault) {
  podsMayChange = false;
  await serially(() => eventually('every pod', stock.check));
  await fault();
  podsMayChange = true;
}
const pick = chooser('faults');
const faults = Object.entries(faultsOf(sandbox, { pick, beforeWipe, withPodsSettled }));

const end = performance.now() + minutes * 60_000;
const faultGapMs = Math.min(20_000, minutes * 5000);
/** However slow the machine, `work` is done `atLeast` times. */
async function every(ms, work, atLeast = 0) {
  for (let round = 0; round < atLeast || performance.now() + ms < end; round++) {
    await sleep(ms);
    await work(round);
  }
}
let faultCount = 0;
let isScopeHeld = false;
await Promise.all([
  every(200, () => serially(() => churn.step({ keepScope: isScopeHeld || !podsMayChange }))),
  every(1000, () => serially(() => podsMayChange && stock.step())),
  every(1000, () => serially(revocations.step)),
  every(1000, budget.step),
  every(1000, misbehaving.step),
  every(
    faultGapMs,
    async (round) => {
      const [name, cause] = faults[round % faults.length];
      console.log(
        `${process.uptime().toFixed(0).padStart(6)} s  ${name} (${churn.changes} changes so far)`,
      );
      faultCount++;
      // A new leader would make up for a revocation that the old one had missed.
      await serially(everyRevocation);
      // A later change of scope would do the same, so every other fault meets one that then stands.
      isScopeHeld = round % 2 === 1;
      if (isScopeHeld) await serially(() => churn.leaveOneOut());
      await cause();
    },
    faults.length,
  ),
  every(3000, async () => {
    for (const [index, replica] of measured.entries()) samples[index].push(await sample(replica));
  }),
]);

const [leaving, ...staying] = tenants;
await churn.setScope(staying);
await churn.dropBundlesOf(leaving);
const churnEnded = performance.now();
await everyRevocation();
await eventually('convergence', () => assertConverged(admin, churn));
await eventually('every pod', stock.check);
const seconds = ((performance.now() - churnEnded) / 1000).toFixed(1);
console.log(`Converged ${seconds} s after ${churn.changes} changes and ${faultCount} faults.`);
assert.partialDeepStrictEqual(sandbox.processes, spared, 'a replica died by itself');
for (const part of [budget, revocations, stock, policyEngine, misbehaving]) {
  console.log(await part.finish());
}

const allowed = { heap: (mb) => mb * 1.25, rss: (mb) => mb * 1.15, files: (count) => count + 5 };
const judged = minutes >= 10;
for (const [index, { name }] of measured.entries()) {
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
