import { allNamespaces, Cache } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { followSettings } from './live-settings.ts';
import { PropagationConfig } from './propagation-config.ts';
import { PropagatedObjects } from './propagated-objects.ts';
import { WatchedNamespaces } from './watched-namespaces.ts';
import { TreeWatch } from './tree-watch.ts';

/** What every replica knows of the cluster. It serves admission, and is ready for a term. */
export interface ClusterState extends AsyncDisposable {
  /** The watcher's own namespace. */
  readonly ownNamespace: string;
  /** The cache of the whole cluster, for kinds that hold no user data. */
  readonly cluster: Cache;
  readonly trees: TreeWatch;
  readonly configuration: PropagationConfig;
  readonly objects: PropagatedObjects;
  readonly watched: WatchedNamespaces;
}

/** Resolves once the trees are known. What is inside their namespaces is listed afterwards. */
export async function openClusterState(runtime: Runtime): Promise<ClusterState> {
  const { client, telemetry, signal } = runtime;
  await using stack = new AsyncDisposableStack();
  const settings = stack.use(await followSettings(runtime));
  const cluster = stack.use(new Cache({ client, telemetry, namespaces: allNamespaces }));
  const trees = new TreeWatch(cluster, settings);
  const configuration = new PropagationConfig(cluster, settings, runtime);
  await Promise.all([trees.start(signal), configuration.start()]);

  // Few lists at once, so that a restart leaves the API server room for new anchors.
  const inside = stack.use(new Cache({ client, telemetry, listConcurrency: 6 }));
  const objects = new PropagatedObjects(inside);
  const watched = stack.use(new WatchedNamespaces(inside, trees, telemetry.clock));
  const watchResources = () => objects.setResources(configuration.resolution.propagated);
  stack.use(configuration.changes.add(watchResources));
  watchResources();

  const parts = stack.move();
  return {
    ownNamespace: runtime.namespace,
    cluster,
    trees,
    configuration,
    objects,
    watched,
    [Symbol.asyncDispose]: () => parts.disposeAsync(),
  };
}
