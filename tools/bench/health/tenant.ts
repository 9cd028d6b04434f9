import { Pod, Service, type KubeClient } from 'coppice/kube';
import { HealthCheck } from 'coppice/sources';
import { SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import pMap from 'p-map';
import { sandboxRoot } from '../../../apps/cli/src/sandbox/index.ts';

/** Adds a tenant with one Service on the loopback `port`, and a HealthCheck for each path. */
export async function addTenant(
  client: KubeClient,
  namespace: string,
  port: number,
  paths: readonly string[],
): Promise<void> {
  const anchor = { ...SubnamespaceAnchor, metadata: { namespace: sandboxRoot, name: namespace } };
  await until('the anchor', () => client.apply(anchor));
  const name = 'search';
  const metadata = { namespace, name, labels: { app: name } };
  const pod = await until('the namespace', () =>
    client.create({ ...Pod, metadata, spec: { containers: [{ name, image: name }] } }),
  );
  const status = { phase: 'Running', podIP: '127.0.0.1' };
  await client.patch(pod, { status }, { subresource: 'status' });
  await client.create({
    ...Service,
    metadata,
    spec: { selector: metadata.labels, ports: [{ port }] },
  });

  const { apiVersion, kind } = HealthCheck;
  const fields = { status: '.status', leader: '.leader' };
  const createCheck = async (path: string, index: number) => {
    const spec = { service: { name, port }, http: { path, fields }, interval: '10s' };
    await client.create({ apiVersion, kind, metadata: { namespace, name: `c${index}` }, spec });
  };
  await pMap(paths, createCheck, { concurrency: 4 });
}
