import { Pod } from 'coppice/kube';
import { until } from 'coppice/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deployment, startControllers, startWorld, type World } from './world.fixture.ts';

let world: World;
let namespaces: string[];
beforeAll(async () => {
  world = await startWorld();
  await world.addNamespace('team');
  namespaces = await Promise.all(
    Array.from({ length: 20 }, (_, index) => world.addNamespace(`team-${index}`, 'team')),
  );
});
afterAll(() => world?.[Symbol.asyncDispose]());

test('over 200 joins and leaves, kube-controller-manager makes no surplus pod and deletes none', async () => {
  const { admin } = world;
  const operator = await world.addOperator('controllers', { namespaces });
  for (const namespace of namespaces) await admin.create(deployment(namespace, 'web'));
  const isSettled = async (replicas) =>
    (await admin.list('deployments.apps')).items
      .filter(({ metadata }) => metadata.name === 'web')
      .every(
        ({ metadata, status }) =>
          status.observedGeneration === metadata.generation && status.replicas === replicas,
      );

  let replicas = 2;
  for (const [onLeave, rounds] of [
    ['drop', 8],
    ['keep', 2],
  ]) {
    const sidecar = await world.startSidecar(operator.name, onLeave);
    await using controllers = await startControllers(sidecar.kubeconfig, ['--kube-api-qps=500']);
    await controllers.until('the watches', async () => (await sidecar.metric('watches')) === 4);
    await controllers.until('the pods', () => isSettled(replicas));
    const has = (phase) =>
      until(
        `every namespace to be ${phase}`,
        async () => (await sidecar.metric(`namespaces{phase="${phase}"}`)) === namespaces.length,
      );
    for (let round = 0; round < rounds; round++) {
      await operator.edit({ namespaces: [] });
      await has('left');
      await operator.edit({ namespaces });
      await has('active');
    }
    // Once this has been acted on, so has all that came before it.
    replicas++;
    for (const namespace of namespaces)
      await admin.patch(deployment(namespace, 'web'), { spec: { replicas } });
    await controllers.until('more pods', () => isSettled(replicas));
    expect(await sidecar.metric('expired_watches_total')).toBe(0);
    await sidecar.process().stop();
  }

  const events = await world.plane.auditEvents({ user: operator.account.username });
  const done = (verb, resource) =>
    events.filter(
      (it) =>
        it.verb === verb && it.objectRef?.resource === resource && it.responseStatus.code < 300,
    ).length;
  expect({
    pods: (await admin.list(Pod, { labelSelector: 'app=web' })).items.length,
    created: done('create', 'pods'),
    deleted: done('delete', 'pods'),
    replicaSets: done('create', 'replicasets'),
  }).toEqual({ pods: 80, created: 80, deleted: 0, replicaSets: 20 });
  await operator.edit({ namespaces: [] });
}, 300_000);
