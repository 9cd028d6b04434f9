import { allNamespaces, Cache } from 'coppice/cache';
import { AlreadyExistsError } from 'coppice/kube';
import { hnc, HNCConfiguration, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { sandboxRoot, startSandbox } from '../../../apps/cli/src/sandbox/index.ts';
import { fiveObjects, prepareFloor } from './floor.ts';

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** A sandbox with the watcher alone, whose root holds the five objects. */
export async function startRig(replicas: number) {
  await using stack = new AsyncDisposableStack();
  const sandbox = stack.use(await startSandbox({ apps: ['hierarchy-watcher'], replicas }));
  const { client } = sandbox.plane;
  const sources = fiveObjects(sandboxRoot);
  const readConfig = () => client.get(HNCConfiguration, { name: hnc.configName });
  const resources = [
    { resource: 'configmaps' },
    { resource: 'secrets' },
    { group: 'networking.k8s.io', resource: 'networkpolicies' },
  ];
  await client.patch(await until('the HNCConfiguration', readConfig), { spec: { resources } });
  for (const source of sources) await client.create(source);
  await prepareFloor(client);

  const awaited = new Map<string, { left: number; resolve: () => void }>();
  const cache = stack.use(new Cache({ client, namespaces: allNamespaces }));
  const copies = {
    labelSelector: hnc.labels.inheritedFrom,
    fieldSelector: 'metadata.name=inherited',
  };
  for (const kind of sources) {
    cache.watch(kind, { ...copies, metadataOnly: true }).addEventHandler(({ type, object }) => {
      const waiter = awaited.get(object.metadata.namespace ?? '');
      if (type === 'add' && waiter && --waiter.left === 0) waiter.resolve();
    });
  }
  await cache.settled();

  /** Resolves once the namespace holds its five copies. Call it before the anchor is made. */
  const furnished = (name: string) =>
    new Promise<void>((resolve) => awaited.set(name, { left: sources.length, resolve }));

  const createAnchor = (name: string, namespace: string) =>
    client.create({ ...SubnamespaceAnchor, metadata: { namespace, name } });

  const owned = stack.move();
  return {
    sandbox,
    client,
    furnished,
    createAnchor,

    /** The time from an anchor to its five copies. It asks again while the webhook is away. */
    async subnamespace(name: string, parent: string): Promise<number> {
      const startedAt = performance.now();
      const done = furnished(name);
      await until('the anchor to be admitted', () =>
        createAnchor(name, parent).catch((error: unknown) => {
          if (error instanceof AlreadyExistsError) return true;
          throw error;
        }),
      );
      await done;
      return performance.now() - startedAt;
    },

    /** Waits until the watcher has listed every namespace, as its count of the copies shows. */
    async settled(): Promise<void> {
      await until('the watcher to have listed everything', async () => {
        const counts = (await readConfig()).status?.resources ?? [];
        return counts.some(
          (it) => it.resource === 'secrets' && it.numPropagatedObjects === awaited.size,
        );
      });
    },

    /** One value from each replica's metrics. */
    metric: (name: string) =>
      Promise.all(
        sandbox.processes.map(async ({ url }) => {
          const text = await (await fetch(`${url}/metrics`)).text();
          return Number(new RegExp(`^${name}\\S* (\\S+)$`, 'm').exec(text)?.[1]);
        }),
      ),

    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}
