import type { LiveSettings, Runtime } from 'coppice/controller';
import { openBudgetState, type BudgetState } from '../budgets/state/budget-state.ts';
import type { HierarchySettings } from '../settings.ts';
import { AnchorWrites } from './anchor-writes.ts';
import { BulkWrites } from './bulk-writes.ts';
import { CheckedCopies } from './checked-copies.ts';
import { FreeNames } from './free-names.ts';
import { KnownCopies } from './known-copies.ts';
import { LeaseWatch } from './lease-watch.ts';
import { NewNamespaces } from './new-namespaces.ts';
import { PropagatedObjects } from './propagated-objects.ts';
import { PropagationConfig } from './propagation-config.ts';
import { RestoredCopies } from './restored-copies.ts';
import { ScopeNames } from './scope-names.ts';
import { SourceBodies } from './source-bodies.ts';
import { SourceBudgets } from './source-budgets.ts';
import { TreeCensus } from './tree-census.ts';
import { TreeWatch } from './tree-watch.ts';
import { WatchedNamespaces } from './watched-namespaces.ts';

/** What a replica knows of the cluster, so that it can answer the webhook, and lead at once. */
export interface WatcherState {
  /** The namespace that the watcher runs in. */
  readonly ownNamespace: string;
  readonly trees: TreeWatch;
  readonly census: TreeCensus;
  readonly configuration: PropagationConfig;
  readonly objects: PropagatedObjects;
  readonly watched: WatchedNamespaces;
  readonly budgets: SourceBudgets;
  /** The HierarchicalResourceQuotas, and what enforces them. */
  readonly budgeting: BudgetState;
  readonly freeNames: FreeNames;
  readonly scopes: ScopeNames;
  readonly lease: LeaseWatch;
  /** The rest are of use only on the leader. */
  readonly restored: RestoredCopies;
  readonly known: KnownCopies;
  readonly checked: CheckedCopies;
  readonly bodies: SourceBodies;
  readonly bulkWrites: BulkWrites;
  readonly anchorWrites: AnchorWrites;
  readonly newNamespaces: NewNamespaces;
}

/**
 * Resolves once the trees, budgets and propagated resources are known. The objects inside namespaces are
 * listed afterwards. Rejects if the operator stops first.
 */
export async function openWatcherState(
  runtime: Runtime,
  settings: LiveSettings<HierarchySettings>,
): Promise<WatcherState> {
  const trees = new TreeWatch(runtime, settings);
  const configuration = new PropagationConfig(runtime, settings);
  const scopes = new ScopeNames(runtime, settings);
  await Promise.all([
    trees.start(runtime.signal),
    configuration.start(),
    scopes.start(runtime.signal),
  ]);
  const census = new TreeCensus(trees);
  const budgeting = await openBudgetState(runtime, trees);

  const objects = new PropagatedObjects(runtime, settings, trees);
  const watched = new WatchedNamespaces(objects, trees, runtime.telemetry.clock);
  const known = new KnownCopies(runtime.telemetry);
  const watchResources = () => {
    objects.setResources(configuration.resolution.propagated);
    known.retain(configuration.resolution.propagated);
  };
  configuration.resolutionChanges.add(watchResources);
  settings.onChange(watchResources);
  watchResources();
  const restored = new RestoredCopies(runtime.telemetry.clock);
  trees.changes.add(() => restored.noteProgress());
  return {
    ...{ ownNamespace: runtime.namespace, trees, configuration, objects, watched, known },
    budgets: new SourceBudgets(objects, trees, configuration),
    budgeting,
    census,
    freeNames: new FreeNames(runtime.telemetry.clock),
    scopes,
    lease: new LeaseWatch(runtime, known),
    restored,
    checked: new CheckedCopies(),
    bodies: new SourceBodies(runtime, settings),
    bulkWrites: new BulkWrites(runtime.telemetry.clock),
    anchorWrites: new AnchorWrites(),
    newNamespaces: new NewNamespaces(runtime.telemetry),
  };
}

/** Drops what a leader has learnt from its own writes, which another's make untrue, but for `known`. */
export function forgetWrites(state: WatcherState): void {
  const { objects, checked, bodies, anchorWrites } = state;
  objects.clearExtraWatches();
  for (const memory of [checked, bodies, anchorWrites]) memory.clear();
}
