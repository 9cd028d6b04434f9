import { KubeClient } from 'coppice/kube';
import { sharedControlPlane, startFaultProxy } from 'coppice/testing';
import { describe, test } from 'vitest';
import { memoryQueues } from '../index.ts';
import { observed, Runs } from '../rig.fixture.ts';

const plane = await sharedControlPlane();

/** A replica under an account that has rights on Leases and on nothing else. */
async function replica(namespace: string) {
  const stack = new AsyncDisposableStack();
  const proxy = stack.use(await startFaultProxy(plane));
  const { token } = await plane.serviceAccount(namespace, 'operator');
  const kubeconfig = plane.kubeconfigFor({ token, server: `https://127.0.0.1:${proxy.port}` });
  const { telemetry, sample } = observed();
  const client = stack.use(await KubeClient.connect({ kubeconfig, telemetry }));
  const backend = stack.use(memoryQueues({ lease: { client, namespace, name: 'q' }, telemetry }));
  const [queue, runs] = [backend.queue('q'), new Runs()];
  const worker = queue.work(runs.handler, { concurrency: 1 });
  stack.defer(() => runs.release());
  queue.add('t/key');
  return {
    proxy,
    backend,
    runs,
    worker,
    sample,
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

async function namespaceWithRights() {
  const namespace = await plane.createNamespace('lease');
  const create = (args: string) => plane.kubectl(`-n ${namespace} create ${args}`.split(' '));
  await create('role leases --verb=get,create,update --resource=leases');
  await create(`rolebinding leases --role=leases --serviceaccount=${namespace}:operator`);
  return namespace;
}

describe.concurrent('two replicas without Redis', () => {
  test('the standby starts only when the leader has finished its runs', async ({ expect }) => {
    const namespace = await namespaceWithRights();
    await using leader = await replica(namespace);
    const run = await leader.runs.next();
    await using standby = await replica(namespace);
    await expect.poll(() => standby.sample('rest_client_requests_total')).toBeGreaterThan(1);
    expect(standby.worker.problem()).toBeUndefined();
    expect(await standby.sample('workqueue_depth')).toBeUndefined();
    expect(await leader.sample('workqueue_depth')).toBe(0);

    const closing = leader.backend[Symbol.asyncDispose]();
    const requests = (await standby.sample('rest_client_requests_total')) ?? 0;
    await expect
      .poll(() => standby.sample('rest_client_requests_total'))
      .toBeGreaterThan(requests + 1);
    expect(standby.runs.keys).toEqual([]);
    run.assertHeld();
    run.succeed();
    await closing;
    expect(await standby.runs.pass(1)).toEqual(['t/key']);
  });

  test("a cut-off leader's run is aborted before the standby starts", async ({ expect }) => {
    const namespace = await namespaceWithRights();
    await using leader = await replica(namespace);
    const run = await leader.runs.next();
    await using standby = await replica(namespace);
    let startedBeforeAbort: number | undefined;
    run.signal.addEventListener('abort', () => (startedBeforeAbort = standby.runs.keys.length));
    leader.proxy.reset(Infinity);
    await standby.runs.pass(1);
    expect(startedBeforeAbort).toBe(0);
    expect(() => run.assertHeld()).toThrow('was not renewed in time');

    run.succeed();
    leader.proxy.heal();
    await standby.backend[Symbol.asyncDispose]();
    expect(await leader.runs.next()).toMatchObject({ key: 't/key', failures: 1 });
  });
});
