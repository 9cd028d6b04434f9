import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { ConfigMap, Lease, Namespace, Role, ValidatingWebhookConfiguration } from 'coppice/kube';
import { HierarchyConfiguration, HNCConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { snapshotEtcd, until } from 'coppice/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { followOperator } from '../../apps/hierarchy-watcher/src/follow/operator.ts';
import { manageOperator } from '../../apps/hierarchy-watcher/src/operator.ts';
import { isIdle } from '../../tools/bench/hierarchy/idle.ts';
import {
  admin,
  appears,
  create,
  find,
  grow,
  manifest,
  metrics,
  patch,
  remove,
  sandbox,
  useSandbox,
  watcherName,
  watcherUser,
} from './cluster.fixture.ts';
import { exhaustionCases } from './exhaustion.ts';

useSandbox({
  env: { REDIS_URL: undefined },
  values: { hierarchy: { managedLabels: ['team'], adopt: 'full-.*' } },
});

/** The environment of a watcher in this process, with its own account and no Redis. */
async function watcherEnv() {
  const { kubeconfig } = await sandbox.plane.serviceAccount('coppice-system', watcherName);
  return {
    KUBECONFIG: kubeconfig,
    POD_NAMESPACE: 'coppice-system',
    LOG_LEVEL: 'silent',
    METRICS_ADDRESS: 'off',
    WEBHOOK_ADDRESS: '127.0.0.1:0',
    WEBHOOK_HOSTS: '127.0.0.1',
  };
}

const count = (text: string, metric: string, controller: string) =>
  text
    .split('\n')
    .filter((line) => line.startsWith(`controller_runtime_reconcile_${metric}{`))
    .filter((line) => line.includes(`"${watcherName}.${controller}"`))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);

/** Makes each creation of a Role in `namespace` hang, on a webhook that never answers. */
async function hangRolesIn(namespace: string) {
  const sockets: Socket[] = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const roles = { apiGroups: ['*'], apiVersions: ['*'], resources: ['roles'] };
  const webhook = {
    name: 'hangs.test.coppice.dev',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
    clientConfig: { url: `https://127.0.0.1:${server.address().port}` },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    rules: [{ ...roles, operations: ['CREATE'] }],
  };
  await create(ValidatingWebhookConfiguration, 'hangs', { webhooks: [webhook] });
  await expect
    .poll(() => {
      admin.create(manifest(Role, `${namespace}/probe`), { dryRun: true }).catch(() => undefined);
      return sockets.length;
    })
    .toBeGreaterThan(0);
  return () => remove(ValidatingWebhookConfiguration, 'hangs');
}

test('with no REDIS_URL, the watcher makes subnamespaces and copies', async () => {
  await create(Role, 'tenants/inherited');
  await grow('tenants', 'team', 'dev');
  await appears(Role, 'dev/inherited');
  // If two parts of the process campaigned, the right one could have won by luck.
  const creates = (await sandbox.plane.auditEvents({ user: watcherUser })).filter(
    ({ verb, objectRef }) => verb === 'create' && objectRef?.resource === 'leases',
  );
  expect(creates.map(({ responseStatus }) => responseStatus?.code)).toEqual([201]);
});

test.for(['namespaces', 'revocations', 'configuration'])(
  'it exports the reconcile metrics of %s',
  async (name) => {
    await expect.poll(async () => count(await metrics(), 'total', name)).toBeGreaterThan(0);
    expect(count(await metrics(), 'time_seconds_count', name)).toBeGreaterThan(0);
  },
);

test('a subnamespace takes one write of its anchor, and annotating a root runs no other', async () => {
  const leaves = Array.from({ length: 20 }, (_, index) => `leaf-${index}`);
  await Promise.all(leaves.map((name) => grow('team', name)));
  const anchorWrites = (await sandbox.plane.auditEvents({ user: watcherUser })).filter(
    ({ objectRef, responseStatus }) =>
      objectRef?.resource === 'subnamespaceanchors' &&
      leaves.includes(objectRef.name ?? '') &&
      responseStatus?.code === 200,
  );
  // A slow list can leave an anchor `Missing` first.
  expect(anchorWrites.length).toBeLessThan(2 * leaves.length);

  const copies = async () =>
    (await find(HNCConfiguration, 'config'))?.status?.resources?.find(
      ({ resource }) => resource === 'roles',
    )?.numPropagatedObjects;
  await expect.poll(copies).toBe(leaves.length + 2);
  const runs = async () => {
    await expect.poll(async () => isIdle(await metrics())).toBe(true);
    const text = await metrics();
    return count(text, 'total', 'namespaces') + count(text, 'total', 'revocations');
  };
  const before = await runs();
  await patch(Namespace, 'tenants', { metadata: { annotations: { owner: 'platform' } } });
  await expect.poll(runs).toBeGreaterThan(before);
  expect((await runs()) - before).toBeLessThan(leaves.length);
});

test("an anchor and a hierarchy keep the users' metadata, which the watcher does not cache", async () => {
  const metadata = { labels: { mine: 'yes' }, annotations: { note: 'x'.repeat(100_000) } };
  await patch(HierarchyConfiguration, 'team/hierarchy', { metadata });
  await create(SubnamespaceAnchor, 'team/noted', { metadata });
  await expect
    .poll(() => find(SubnamespaceAnchor, 'team/noted'))
    .toMatchObject({ metadata, status: { status: 'Ok' } });
  await expect
    .poll(() => find(HierarchyConfiguration, 'team/hierarchy'))
    .toMatchObject({ metadata, status: { children: expect.arrayContaining(['noted']) } });
});

const lease = `coppice-system/${watcherName}`;
const renewal = async () => (await find(Lease, lease))?.spec?.renewTime;

/** Stops the watcher's process for as long as `work` takes. */
async function whileSuspended(work: () => Promise<unknown>) {
  const [{ pid }] = sandbox.processes;
  process.kill(pid, 'SIGSTOP');
  try {
    await work();
  } finally {
    process.kill(pid, 'SIGCONT');
  }
}

describe('a leader that has missed its renewals', () => {
  const leaves = Array.from({ length: 20 }, (_, index) => `leaf-${index}`);
  const terms = () => sandbox.logs('hierarchy-watcher').split('became the leader').length;
  const listsInLeaves = async () =>
    (await sandbox.plane.auditEvents({ user: watcherUser })).filter(
      ({ verb, objectRef: it }) =>
        verb === 'list' && it?.resource === 'roles' && leaves.includes(it.namespace ?? ''),
    ).length;

  /** Resolves once the watcher has begun another term, and has run every namespace in it. */
  async function missRenewals(meanwhile?: () => Promise<unknown>) {
    await expect.poll(async () => isIdle(await metrics())).toBe(true);
    const runs = async () => count(await metrics(), 'total', 'namespaces');
    const [termsBefore, runsBefore] = [terms(), await runs()];
    await whileSuspended(async () => {
      await until('the Lease to expire', async () => {
        const { renewTime = '', leaseDurationSeconds = 0 } = (await find(Lease, lease))?.spec ?? {};
        return Date.now() > Date.parse(renewTime) + leaseDurationSeconds * 1000;
      });
      await meanwhile?.();
    });
    await expect.poll(terms).toBeGreaterThan(termsBefore);
    await expect.poll(runs).toBeGreaterThan(runsBefore + leaves.length);
    await expect.poll(async () => isIdle(await metrics())).toBe(true);
  }

  test('does not list the copies again if nobody else has led', async () => {
    async function listsOfOneMiss() {
      const before = await listsInLeaves();
      await missRenewals();
      return (await listsInLeaves()) - before;
    }
    // On a busy machine, runs can begin before the watch of the Lease has shown the new term.
    await expect.poll(listsOfOneMiss, { timeout: 150_000 }).toBeLessThan(leaves.length / 2);
  });

  test('finds what another leader has changed', async () => {
    await missRenewals(async () => {
      await patch(Lease, lease, { spec: { holderIdentity: 'another', leaseDurationSeconds: 1 } });
      await remove(Role, 'leaf-0/inherited');
    });
    await appears(Role, 'leaf-0/inherited');
  });
});

test('a restore of etcd is noticed though it undid only renewals, and the versions have caught up', async () => {
  await expect.poll(async () => isIdle(await metrics())).toBe(true);
  await using snapshot = await snapshotEtcd(sandbox.plane);
  for (let renewals = 0; renewals < 2; renewals++)
    await expect.poll(renewal).not.toBe(await renewal());
  await whileSuspended(async () => {
    const versionAfterWrite = async (name: string) =>
      Number((await create(ConfigMap, `default/${name}`)).metadata.resourceVersion);
    const reached = await versionAfterWrite('before');
    await snapshot.restore();
    await until(
      'the versions to catch up',
      async () => (await versionAfterWrite(randomUUID())) > reached + 20,
    );
  });
  await expect.poll(metrics).toMatch(/^coppice_cache_restores_total\S* 1$/m);
  await grow('team', 'after-restore');
});

describe('a tenant that would fill the watcher', () => exhaustionCases(watcherEnv));

test('a reconcile that hangs is timed out and retried', async () => {
  await sandbox.stopApp('hierarchy-watcher');
  const stopHanging = await hangRolesIn('dev');
  await create(Role, 'team/late');
  await using running = await manageOperator({ env: await watcherEnv(), timeoutMs: 500 }).start();
  await expect
    .poll(async () => count(await running.telemetry.metrics.text(), 'timeouts_total', 'namespaces'))
    .toBeGreaterThan(1);
  await stopHanging();
  await appears(Role, 'dev/late');
});

test('with no REDIS_URL, follow mode stops at once and says why', async () => {
  await using running = await followOperator({ env: await watcherEnv() }).start();
  await expect(running.stopped).rejects.toThrow('set REDIS_URL');
});
