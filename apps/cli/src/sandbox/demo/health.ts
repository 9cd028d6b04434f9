import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Pod } from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { until } from 'coppice/testing';
import type { Sandbox } from '../types.ts';
import { exampleAccount } from '../example.ts';
import { addBundle, demoNamespace, timeStep } from './subnamespace.ts';

const name = 'search';
const metadata = { namespace: demoNamespace, name };

/**
 * Runs a small service whose leader changes, and shows the one reconcile that follows. Call it
 * after `showSubnamespace`. The service answers, and its HealthCheck stays Healthy, until it is disposed of.
 */
export async function showHealth(sandbox: Sandbox, signal: AbortSignal): Promise<AsyncDisposable> {
  const { client } = sandbox.plane;
  let [leader, probes] = ['node-1', 0];
  await using stack = new AsyncDisposableStack();
  const server = stack.use(
    createServer((_, response) => {
      probes++;
      response.end(JSON.stringify({ status: 'green', leader }));
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;

  // There is no node to run the Pod, so it is given the server's address by hand.
  const pod = await client.create<Pod>({
    apiVersion: Pod.apiVersion,
    kind: Pod.kind,
    metadata: { ...metadata, labels: { app: name } },
    spec: { containers: [{ name, image: name }] },
  });
  const status = { phase: 'Running', podIP: '127.0.0.1' };
  await client.patch(pod, { status }, { subresource: 'status' });

  // A HealthCheck can read a Secret, so the example's own role leaves that kind out.
  await client.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { namespace: demoNamespace, name: 'bundles-healthchecks' },
    roleRef: { kind: 'ClusterRole', name: 'coppice-healthchecks-edit' },
    subjects: [{ kind: 'ServiceAccount', ...exampleAccount }],
  });

  const isReported = async () =>
    (await client.find(HealthCheck, metadata))?.status?.observed?.['leader'] === leader;
  const reconcilesAfterNextProbe = async () => {
    const seen = probes;
    await until('the next probe', () => probes > seen, { signal });
    return countReconciles(sandbox);
  };

  console.log('\nA Bundle owns a HealthCheck, which probes a local service each second:');
  await timeStep(`the check is Healthy, and the leader is ${leader}`, async () => {
    await addBundle(client, { name, objects: manifests(port), signal });
    await until('the first probe', isReported, { signal });
  });
  // Counting starts once a whole interval has passed with no reconcile.
  let before = -1;
  const isIdle = async () => {
    const earlier = before;
    before = await reconcilesAfterNextProbe();
    return before === earlier;
  };
  await until('the operator to be idle', isIdle, { signal });
  leader = 'node-2';
  await timeStep(`${leader} takes over, and the check's status says so`, () =>
    until('the new leader', isReported, { signal }),
  );
  await until('the reconcile', async () => (await countReconciles(sandbox)) > before, { signal });
  const reconciles = (await reconcilesAfterNextProbe()) - before;
  console.log(`\nReconciles of the Bundle since the leader changed: ${reconciles}.`);
  return stack.move();
}

function manifests(targetPort: number): object[] {
  return [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name },
      spec: { selector: { app: name }, ports: [{ port: 9200, targetPort }] },
    },
    {
      apiVersion: HealthCheck.apiVersion,
      kind: HealthCheck.kind,
      metadata: { name },
      spec: {
        service: { name, port: 9200 },
        http: { path: '/_cluster/health', fields: { status: '.status', leader: '.leader' } },
        interval: '1s',
      },
    },
  ];
}

/** The sum over the example operator's replicas, from their metrics. */
async function countReconciles({ processes }: Sandbox): Promise<number> {
  let total = 0;
  for (const { url } of processes.filter((it) => it.name === 'example-operator')) {
    const metrics = await (
      await fetch(`${url}/metrics`, { signal: AbortSignal.timeout(10_000) })
    ).text();
    const samples = metrics.matchAll(/^controller_runtime_reconcile_total\{.*\} (\d+)$/gm);
    for (const [, value] of samples) total += Number(value);
  }
  return total;
}
