import { rename, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { ConfigMap, Namespace, Pod, Service } from 'coppice/kube';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { findProgram, freePort, startProcess, until } from 'coppice/testing';
import { afterAll, beforeAll, test } from 'vitest';
import { callerOf } from './caller.fixture.ts';
import { deployment, job, startControllers, startWorld, type World } from './world.fixture.ts';

let world: World;
beforeAll(async () => {
  world = await startWorld();
  await world.addNamespace('elsewhere');
});
afterAll(() => world?.[Symbol.asyncDispose]());

/** An operator over one tenant, and a full namespace that is another tenant's for now. */
async function setUp(name, onLeave) {
  const [team, moving] = [await world.addNamespace(name), `full-${name}`];
  await world.admin.create({ ...Namespace, metadata: { name: moving } });
  await world.move(moving, 'elsewhere');
  const operator = await world.addOperator(name, { subtrees: [team] });
  return { team, moving, operator, sidecar: await world.startSidecar(name, onLeave) };
}

const deleteSubnamespace = (name, namespace) =>
  world.admin.delete({
    apiVersion: SubnamespaceAnchor.apiVersion,
    kind: SubnamespaceAnchor.kind,
    metadata: { namespace, name },
  });

async function clusterWideReads({ account }) {
  const events = await world.plane.auditEvents({ user: account.username });
  if (!events.some(({ verb }) => verb === 'watch')) throw new Error('the audit log has no watch');
  return events
    .filter(({ verb, objectRef }) => verb !== 'create' && objectRef && !objectRef.namespace)
    .map((it) => it.requestURI);
}

const reads = async ({ metric }) => ({
  lists: await metric('requests_total{route="list"'),
  watches: await metric('requests_total{route="watch"'),
});

test.concurrent.for([true, false])(
  'kube-controller-manager follows its scope with no relist (streaming lists: %s)',
  async (streams, { expect }) => {
    const { admin } = world;
    const { team, moving, operator, sidecar } = await setUp(`streams-${streams}`, 'keep');
    await using controllers = await startControllers(sidecar.kubeconfig, [
      `--feature-gates=WatchListClient=${streams}`,
    ]);
    const hasPods = (namespace, count) =>
      controllers.until(
        `${count} pods in ${namespace}`,
        async () => (await admin.list(Pod, { namespace })).items.length === count,
      );
    async function addWork(namespace) {
      await admin.create(deployment(namespace, 'web'));
      await admin.create(job(namespace, 'once'));
    }
    await addWork(team);
    await hasPods(team, 3);
    const atStart = { lists: streams ? 0 : 4, watches: 4 };
    await expect.poll(() => reads(sidecar)).toEqual(atStart);

    const added = await world.addNamespace(`${team}-new`, team);
    await addWork(added);
    await hasPods(added, 3);
    await addWork(moving);
    await world.move(moving, team);
    await hasPods(moving, 3);

    await using caller = await callerOf(
      {
        url: sidecar.url,
        ca: await sidecar.shared('ca.crt'),
        token: await sidecar.shared('token'),
      },
      world.dir,
    );
    const shown = async () =>
      new Set((await caller.client.list(Pod)).items.map((it) => it.metadata.namespace));
    const ownLists = { count: 0 };
    await world.move(moving, 'elsewhere');
    await operator.reaches([team, added]);
    await expect.poll(() => sidecar.metric('kept_bytes')).toBeGreaterThan(0);
    await admin.patch(deployment(moving, 'web'), { spec: { replicas: 4 } });
    await deleteSubnamespace(added, team);
    await operator.reaches([team]);
    await expect.poll(() => (ownLists.count++, shown())).toEqual(new Set([team, moving]));
    await hasPods(moving, 3);
    await world.move(moving, team);
    await hasPods(moving, 5);

    expect(await reads(sidecar)).toEqual({ ...atStart, lists: atStart.lists + ownLists.count });
    expect(await clusterWideReads(operator)).toEqual([]);
    expect(controllers.running).toBe(true);
  },
);

test.concurrent("Prometheus's discovery follows its scope with no relist", async ({ expect }) => {
  const { team, moving, operator, sidecar } = await setUp('metrics', 'drop');
  const config = path.join(world.dir, 'prometheus.json');
  const discovery = {
    job_name: 'services',
    kubernetes_sd_configs: [{ role: 'service', kubeconfig_file: sidecar.kubeconfig }],
    // Every target is dropped, so that nothing is dialled.
    relabel_configs: [{ action: 'drop', regex: '.*' }],
  };
  await writeFile(config, JSON.stringify({ scrape_configs: [discovery] }));
  const address = `127.0.0.1:${await freePort()}`;
  await using prometheus = startProcess({
    command: await findProgram('prometheus'),
    args: [
      `--config.file=${config}`,
      `--web.listen-address=${address}`,
      `--storage.tsdb.path=${config}.data`,
    ],
  });
  const discovers = (...namespaces) =>
    prometheus.until(`targets in ${namespaces}`, async () => {
      const { data } = await (await fetch(`http://${address}/api/v1/targets`)).json();
      const found = data.droppedTargets.map(
        (it) => it.discoveredLabels.__meta_kubernetes_namespace,
      );
      return found.sort().join() === namespaces.sort().join();
    });
  const addService = (namespace) =>
    world.admin.create({
      ...Service,
      metadata: { namespace, name: 'web' },
      spec: { ports: [{ port: 80 }] },
    });
  await Promise.all([team, moving].map(addService));
  await discovers(team);

  const added = await world.addNamespace(`${team}-new`, team);
  await addService(added);
  await world.move(moving, team);
  await discovers(team, added, moving);
  await world.move(moving, 'elsewhere');
  await deleteSubnamespace(added, team);
  await discovers(team);
  expect(await reads(sidecar)).toEqual({ lists: 1, watches: 1 });
  expect(await clusterWideReads(operator)).toEqual([]);
});

test.concurrent(
  "the sidecar keeps its certificate and the pod's tokens through a rotation and a restart",
  async ({ expect }) => {
    const { team, sidecar } = await setUp('rotating', 'keep');
    const [ca, first] = [await sidecar.shared('ca.crt'), await sidecar.shared('token')];
    expect(ca).toContain(world.plane.ca);
    expect(await sidecar.shared('namespace')).toBe('operators');
    const issue = async () => (await world.plane.serviceAccount('operators', 'rotating')).token;
    const [second, foreign] = [await issue(), await issue()];
    await writeFile(sidecar.within('source/next'), second);
    await rename(sidecar.within('source/next'), sidecar.within('source/token'));
    await until('the new token', async () => (await sidecar.shared('token')) === second);
    await sidecar.restart();

    const namespacesFor = async (token) => {
      await using caller = await callerOf({ url: sidecar.url, ca, token }, world.dir);
      return (await caller.client.list(ConfigMap)).items.map((it) => it.metadata.namespace);
    };
    await expect.poll(() => namespacesFor(first)).toContain(team);
    expect(await namespacesFor(second)).toContain(team);
    await expect(namespacesFor(foreign)).rejects.toThrow('401');
    expect(await sidecar.process().stop()).toEqual({ code: 0, signal: null });
  },
);
