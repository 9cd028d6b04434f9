import { ignoring } from '#base';
import { keyOf, type KubeObject, type Resource } from 'coppice/kube';
import { isTable, type Query } from '../plan/query.ts';
import { Refusal } from '../plan/refusal.ts';
import { isNamespaces } from '../plan/target.ts';
import type { View } from '../state/view.ts';
import { inChunks, type Call } from './call.ts';
import { listFromServer } from './direct-list.ts';
import type { Snapshot } from './paged-lists.ts';
import type { Services } from './services.ts';
import { answerHeaders } from './warning.ts';

/** Answers a list of all namespaces, or one page of it. */
export async function serveList(
  services: Services,
  call: Call,
  resource: Resource,
  query: Query,
): Promise<void> {
  const { clock, limits, pagedLists } = services;
  call.route = 'list';
  const snapshot = query.continue
    ? pagedLists.take(call.path, query.continue)
    : await (resource.canWatch ? listFromView : listFromServer)(services, call, resource, query);
  const { objects, version, encoder, unreadable } = snapshot;
  if (query.isExact && query.resourceVersion !== version)
    throw new Refusal('expired', `only the present state is kept, which is at version ${version}`);

  // Like the API server, it takes a client that accepts any version to want one piece.
  const isWhole = query.limit === 0 || query.resourceVersion === '0' || snapshot.isFromServer;
  const limit = isWhole ? Infinity : query.limit;
  const rest = objects.slice(limit);
  const paging = rest.length > 0 && {
    continue: pagedLists.add(call.path, { ...snapshot, objects: rest }),
    remainingItemCount: rest.length,
  };
  function* pieces() {
    yield encoder.listStart({ resourceVersion: version, ...paging });
    for (const [index, object] of objects.slice(0, limit).entries())
      yield (index > 0 ? ',' : '') + encoder.listItem(object);
    yield ']}\n';
  }
  call.start(200, answerHeaders(unreadable));
  for (const chunk of inChunks(pieces())) {
    const cancel = clock.after(limits.stalledListMs, () =>
      call.response.destroy(new Error('the client has stalled')),
    );
    await call.write(chunk).finally(cancel);
    if (call.signal.aborted) return;
  }
  call.response.end();
}

/** Waits until a view reflects the caller's writes, and briefly for namespaces that are joining. */
export async function catchUp(
  { limits }: Services,
  view: View,
  signal: AbortSignal,
): Promise<void> {
  const isJoining = (name: string) => ['syncing', 'synced'].includes(view.state(name));
  await view.waiters.until(() => !view.pending.values().some(isJoining), {
    signal,
    timeoutMs: limits.forbiddenMs,
  });
  await view.catchUp(signal);
}

async function listFromView(
  services: Services,
  call: Call,
  resource: Resource,
  query: Query,
): Promise<Snapshot> {
  const askedAt = services.clock.now();
  using use = await services.views.use(resource, query);
  const { view } = use;
  // A row has cells such as Age, which change although its object does not.
  const hasOldRows =
    isTable(query.form) && !isNamespaces(resource) && use.startedAt < askedAt - 1_000;
  // Where there is no room for a second copy, the view's rows will do.
  const listed = hasOldRows
    ? await listFromServer(services, call, resource, query).catch(ignoring(Refusal))
    : undefined;
  if (query.resourceVersion !== '0') await catchUp(services, view, call.signal);
  const identify = ({ metadata }: KubeObject) =>
    `${keyOf(metadata)}@${metadata.resourceVersion ?? ''}`;
  const fresh = new Map(listed?.objects.map((row) => [identify(row), row]));
  return {
    objects: view.objects().map((it) => (hasOldRows ? (fresh.get(identify(it)) ?? it) : it)),
    version: view.journal.highest,
    encoder: view.encoder,
    unreadable: view.unreadable(),
    isFromServer: hasOldRows,
  };
}
