import type { Forest } from '../plan/forest.ts';
import { unanchoredBelow } from '../plan/removal.ts';
import { confirmed } from '../state/confirm.ts';
import type { NamespaceRun } from './run.ts';

/**
 * For a namespace that is being deleted with `allowCascadingDeletion`, deletes the subnamespaces that
 * the cascade of anchors would miss. The deepest go first, so an interrupted run orphans nothing more.
 */
export async function deleteOrphans(
  { name, client, log }: NamespaceRun,
  cached: Forest,
): Promise<void> {
  const candidates = cached.allowsCascade(name) ? unanchoredBelow(cached, name) : [];
  if (candidates.length === 0) return;
  const forest = await confirmed(client, cached, [name, ...candidates]);
  if (!forest.isBeingDeleted(name) || !forest.allowsCascade(name)) return;
  for (const orphan of unanchoredBelow(forest, name)) {
    const namespace = forest.records.namespace(orphan);
    if (namespace) await client.delete(namespace, { ifUnchanged: true });
    log.info({ namespace: orphan, ancestor: name }, 'deleted an orphan along with its ancestor');
  }
}
