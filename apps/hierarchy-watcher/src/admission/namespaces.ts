import { shortList } from '#base';
import { Denial, type AdmissionRequest } from 'coppice/controller';
import { isDnsLabel, type Namespace } from 'coppice/kube';
import { hnc, SubnamespaceAnchor } from 'coppice/tenancy';
import { confirmed } from '../state/confirm.ts';
import type { Forest } from '../plan/forest.ts';
import { orphansListedIn } from '../plan/orphans.ts';
import type { WatcherState } from '../state/watcher-state.ts';

/** Throws `Denial` for a deletion that bypasses an anchor or cascades, and for a managed child. */
export async function admitNamespace(
  { operation, name, object, client }: AdmissionRequest<Namespace>,
  { trees: { forest: cached } }: WatcherState,
): Promise<void> {
  const names = [name, ...cached.childrenOf(name).slice(0, 16)];
  const forest = await confirmed(client, cached, names);
  if (!forest.has(name) || forest.isTerminating(name)) return;
  if (object) refuseManager(forest, object);
  if (operation !== 'DELETE') return;

  const owner = forest.ownerOf(name) ?? '';
  const anchor =
    isDnsLabel(owner) && (await client.find(SubnamespaceAnchor, { namespace: owner, name }));
  if (anchor && !anchor.metadata.deletionTimestamp) {
    throw new Denial(
      `"${name}" is a subnamespace; delete its anchor instead: kubectl delete subns ${name} -n ${owner}`,
    );
  }
  const subnamespaces = [...forest.childrenOf(name), ...orphansListedIn(forest, name)].filter(
    (child) => forest.ownerOf(child) !== undefined && !forest.isTerminating(child),
  );
  if (subnamespaces.length > 0 && !forest.allowsCascade(name)) {
    throw new Denial(
      `"${name}" has subnamespaces (${shortList(subnamespaces)}); delete them first, or set allowCascadingDeletion on it or an ancestor`,
    );
  }
}

function refuseManager(forest: Forest, { metadata: { name, annotations } }: Namespace): void {
  const manager = annotations?.[hnc.annotations.managedBy];
  const parent = forest.parentOf(name);
  if (!manager || manager === hnc.group || parent === undefined) return;
  throw new Denial(
    `"${name}" is a child of "${parent}", so ${JSON.stringify(manager)} cannot manage it; take its parent away first`,
  );
}
