import { ConfigMap, type Condition, type KubeClient, type KubeObject, kindOf } from 'coppice/kube';
import { until } from 'coppice/testing';
import { createSubnamespace } from '../../tenants/subnamespace.ts';
import { outline, readTree } from '../../tenants/tree.ts';
import type { Sandbox } from '../types.ts';
import { sandboxRoot } from '../index.ts';

const tenant = 'acme';
export const demoNamespace = 'acme-dev';

type Bundle = KubeObject & { spec: { objects: object[] }; status?: { conditions?: Condition[] } };
const Bundle = kindOf<Bundle>('example.coppice.dev/v1', 'Bundle');

/** Runs `work`, and prints how long it took. */
export async function timeStep(what: string, work: () => Promise<unknown>): Promise<void> {
  const started = performance.now();
  await work();
  console.log(`${(performance.now() - started).toFixed(0).padStart(6)} ms  ${what}`);
}

/** Creates a Bundle in the demo's namespace, and waits until it is Ready. */
export async function addBundle(
  client: KubeClient,
  { name, objects, signal }: { name: string; objects: object[]; signal: AbortSignal },
): Promise<void> {
  const metadata = { namespace: demoNamespace, name };
  const { apiVersion, kind } = Bundle;
  await client.create({ apiVersion, kind, metadata, spec: { objects } });
  const isReady = async () =>
    (await client.get(Bundle, metadata)).status?.conditions?.some(
      ({ type, status }) => type === 'Ready' && status === 'True',
    );
  await until(`the Bundle ${name} to be Ready`, isReady, { signal });
}

/** Adds a tenant, a subnamespace and a Bundle, and shows that the operator follows by itself. */
export async function showSubnamespace(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
  const { client } = sandbox.plane;
  const before = new Set(sandbox.processes.map(({ pid }) => pid));
  const addNamespace = (parent: string, name: string) =>
    createSubnamespace(client.with({ signal }), { parent, name, timeoutMs: 120_000 });
  const greeting = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'greeting' } };
  const findGreeting = () => client.find(ConfigMap, { namespace: demoNamespace, name: 'greeting' });

  console.log('\nA tenant adds a subnamespace, and the example operator starts working in it:');
  await timeStep(`an anchor in ${sandboxRoot} becomes the tenant ${tenant}`, () =>
    addNamespace(sandboxRoot, tenant),
  );
  await timeStep(`an anchor in ${tenant} becomes the subnamespace ${demoNamespace}`, () =>
    addNamespace(tenant, demoNamespace),
  );
  await timeStep('a Bundle there is Ready, and its ConfigMap exists', () =>
    addBundle(client, {
      name: 'hello',
      objects: [{ ...greeting, data: { hello: 'world' } }],
      signal,
    }),
  );
  await timeStep('the ConfigMap is deleted, and comes back', async () => {
    await client.delete(await until('the ConfigMap', findGreeting, { signal }));
    await until('the ConfigMap to come back', findGreeting, { signal });
  });

  const tree = outline(await readTree(client, sandboxRoot));
  console.log(`\n${tree.map(({ drawn }) => drawn).join('\n')}\n`);
  const restarted = sandbox.processes.filter(({ pid }) => !before.has(pid));
  console.log(
    restarted.length === 0
      ? `No process restarted: all ${before.size} have the ids that they started with.`
      : `Restarted: ${restarted.map(({ name }) => name).join(', ')}. The logs say why.`,
  );
}
