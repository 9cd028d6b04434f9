import type { LiveSettings, Runtime } from 'coppice/controller';
import type { HierarchySettings } from '../settings.ts';
import { PropagatedObjects } from './propagated-objects.ts';
import { PropagationConfig } from './propagation-config.ts';
import { TreeWatch } from './tree-watch.ts';
import { WatchedNamespaces } from './watched-namespaces.ts';

/** What every replica knows of the cluster, so that it can answer the webhook, and lead at once. */
export interface WatcherState {
  /** The namespace that the watcher runs in. */
  readonly ownNamespace: string;
  readonly trees: TreeWatch;
  readonly configuration: PropagationConfig;
  readonly objects: PropagatedObjects;
  readonly watched: WatchedNamespaces;
}

/**
 * Resolves once the trees and the propagated resources are known. The objects inside namespaces are
 * listed afterwards. Rejects if the operator stops first.
 */
export async function openWatcherState(
  runtime: Runtime,
  settings: LiveSettings<HierarchySettings>,
): Promise<WatcherState> {
  const trees = new TreeWatch(runtime, settings);
  const configuration = new PropagationConfig(runtime, settings);
  await Promise.all([trees.start(runtime.signal), configuration.start()]);

  const objects = new PropagatedObjects(runtime);
  const watched = new WatchedNamespaces(objects, trees, runtime.telemetry.clock);
  const watchResources = () => objects.setResources(configuration.resolution.propagated);
  configuration.resolutionChanges.add(watchResources);
  watchResources();
  return { ownNamespace: runtime.namespace, trees, configuration, objects, watched };
}
