import { allNamespaces, Cache } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { followSettings } from '../settings/live.ts';
import { Configuration } from './configuration.ts';
import { Contents } from './contents.ts';
import { Coverage } from './coverage.ts';
import { Structure } from './structure.ts';

/** What every replica knows of the cluster. It serves admission, and is ready for a term. */
export interface View extends AsyncDisposable {
  /** The watcher's own namespace. */
  readonly home: string;
  /** The cache of the whole cluster, for kinds that hold no user data. */
  readonly cluster: Cache;
  readonly structure: Structure;
  readonly configuration: Configuration;
  readonly contents: Contents;
  readonly coverage: Coverage;
}

/** Resolves once the trees are known. What is inside their namespaces is listed afterwards. */
export async function openView(runtime: Runtime): Promise<View> {
  const { client, telemetry, signal } = runtime;
  await using stack = new AsyncDisposableStack();
  const settings = stack.use(await followSettings(runtime));
  const cluster = stack.use(new Cache({ client, telemetry, namespaces: allNamespaces }));
  const structure = new Structure(cluster, settings);
  const configuration = new Configuration(cluster, settings, runtime);
  await Promise.all([structure.start(signal), configuration.start()]);

  // Few lists at once, so that a restart leaves the API server room for new anchors.
  const inside = stack.use(new Cache({ client, telemetry, listConcurrency: 6 }));
  const contents = new Contents(inside);
  const coverage = stack.use(new Coverage(inside, structure, telemetry.clock));
  const watchResources = () => contents.setResources(configuration.resolution.propagated);
  stack.use(configuration.changes.add(watchResources));
  watchResources();

  const parts = stack.move();
  return {
    home: runtime.namespace,
    cluster,
    structure,
    configuration,
    contents,
    coverage,
    [Symbol.asyncDispose]: () => parts.disposeAsync(),
  };
}
