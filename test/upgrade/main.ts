// Upgrades each release to the working tree: `npm run test:upgrade -- [--compile DIR]... [--dir LOGS]`.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { parseArgs } from 'node:util';
import { tempDir, until } from 'coppice/testing';
import { assertFetched, checkOut, workingTree } from './checkout.ts';
import { compilePrograms } from './compile.ts';
import { blocked, Contents } from './contents.ts';
import { install } from './installation.ts';
import { rememberSecrets, watchForLosses } from './losses.ts';
import { releases } from './releases.ts';
import { steps } from './steps.ts';

const minutesPerRelease = 12;
const report = (done) => console.log(`${process.uptime().toFixed(0).padStart(5)} s  ${done}`);

function exitWith(message) {
  console.error(message);
  process.exit(1);
}

let flags;
try {
  const compile = { type: 'string', multiple: true, default: [] };
  flags = parseArgs({ options: { compile, dir: { type: 'string' } } }).values;
  for (const { commit } of releases) await assertFetched(commit);
} catch (error) {
  exitWith(error.message);
}

// The child processes and the temporary directories go when this process does.
const minutes = minutesPerRelease * releases.length;
setTimeout(exitWith, minutes * 60_000, `Gave up after ${minutes} minutes.`).unref();

for (const { formatVersion, commit } of releases) {
  await test(`from format version ${formatVersion} (${commit.slice(0, 7)})`, async (t) => {
    await using release = await tempDir();
    await checkOut(commit, release.path);
    await t.test("users' programs compile unchanged", () =>
      compilePrograms(release.path, flags.compile),
    );
    const logs = flags.dir && path.resolve(flags.dir, `v${formatVersion}`);
    await t.test('an installation that is in use upgrades', (t) => upgrade(t, release.path, logs));
  });
}

async function upgrade(t, release, logs) {
  await using installation = await install(release, logs);
  const { plane, pods, queues } = installation;
  report('The release is installed');

  await using contents = new Contents();
  await contents.fill(plane);
  await contents.waitUntilConverged();
  await fillQueue(installation, release, contents.tenants);
  const changedSecrets = await rememberSecrets(plane.client);
  using losses = await watchForLosses(plane.client);
  report(`It contains ${losses.count} objects, and a paused queue with waiting and failing keys`);

  await whileTenantsWork(contents.tenants, async (pause) => {
    for (const [title, step] of Object.entries(steps)) {
      await step(installation, pause);
      report(`${title}: done`);
    }
  });

  await t.test('the queue is still paused, and is listed once', async () => {
    const { items } = await queues(workingTree);
    const listed = items.filter(({ name }) => name === 'bundles.bundle');
    assert.deepEqual(
      listed.map(({ paused }) => paused),
      [true],
    );
  });
  await queues(workingTree, 'resume', 'bundles.bundle');
  await t.test('everything converges', () => contents.waitUntilConverged());
  await t.test('no object or grant was lost or created again', async () => {
    assert.deepEqual(await losses.stop(), []);
  });
  await t.test("the chart's Secrets have kept their values", async () => {
    assert.deepEqual(await changedSecrets(), []);
  });
  await t.test('the failing key is still retried', async () => {
    await until('the key to fail', async () => {
      const { failingKeys } = await queues(workingTree, 'show', 'bundles.bundle');
      return failingKeys.some(({ key }) => key === `${blocked.namespace}/${blocked.name}`);
    });
  });
  await t.test('the held grants and the failure end with their causes', async () => {
    using expected = await watchForLosses(plane.client);
    await contents.unblock();
    await queues(workingTree, 'retry', 'bundles.bundle');
    await contents.waitUntilUnblocked();
    // This also shows that the watch does notice a loss.
    const seen = (await expected.stop()).join('\n');
    assert.match(seen, /^RoleBinding north-dev\/coppice-grant-\S+ was deleted$/m);
    assert.match(seen, /^OperatorScope \S+ lost the held grant in north-closing$/m);
  });
  await t.test('no process has crashed', () => assert.deepEqual(pods.crashes, []));
}

/** Pauses the operator's queue, in which one key is failing, and has keys wait in it. */
async function fillQueue({ queues }, release, tenants) {
  await queues(release, 'pause', 'bundles.bundle');
  for (const tenant of tenants) await tenant.writeBundle(`${tenant.name}-feature`);
  await until('waiting and failing keys', async () => {
    const { paused, depth, failing } = await queues(release, 'show', 'bundles.bundle');
    return paused && depth >= tenants.length && failing > 0;
  });
}

/** Runs `work` while the tenants make changes. Its argument waits until each has made some more. */
async function whileTenantsWork(tenants, work) {
  const stopping = new AbortController();
  const { signal } = stopping;
  const changing = Promise.all(tenants.map((tenant) => tenant.keepChanging(signal)));
  async function pause() {
    const targets = tenants.map(({ changes }) => changes + 3);
    const reached = () => tenants.every(({ changes }, index) => changes >= targets[index]);
    await until("the tenants' changes", reached, { signal });
  }
  await Promise.race([changing, work(pause)]).finally(() => stopping.abort());
  await changing;
  report(`The tenants have made ${tenants.map(({ changes }) => changes).join(' and ')} changes`);
}
