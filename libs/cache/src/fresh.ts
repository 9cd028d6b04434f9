import { nameSelector } from '#base';
import { describeKind, formatSelector, parseSelector, type KubeObject } from 'coppice/kube';
import type { KindCache } from './kind-cache.ts';
import type { Freshness, ReadOptions } from './options.ts';
import { readProblem } from './read-checks.ts';
import { CacheError } from './state.ts';
import { isStub } from './stub.ts';

/** One object, or those that a list would give. */
type Wanted = ReadOptions & { name?: string };

/**
 * Waits briefly for the cache to be able to answer at `version`. If it cannot, this asks the server,
 * with the cache's own selectors, and gives the objects. If it can, or if the namespace is out of scope
 * or parked, this gives `undefined`.
 */
export async function readPastCache<T extends KubeObject>(
  kind: KindCache<T>,
  wanted: Wanted,
  { version, waitMs = 100, signal }: Freshness,
): Promise<T[] | undefined> {
  const { namespace } = wanted;
  const decided = () => {
    const [reason] = readProblem(kind, namespace) ?? [];
    if (reason) return reason !== 'not-synced';
    if (kind.state(namespace) === 'disconnected' || kind.isOutdated(namespace)) return false;
    return version === undefined || kind.hasVersion(namespace, version);
  };
  await kind.waiters.until(namespace, decided, { timeoutMs: waitMs, signal });
  const [reason] = readProblem(kind, namespace) ?? [];
  if (reason === 'out-of-scope' || reason === 'parked') return undefined;
  // The watch may be waiting to retry a 403 or a missing kind that is no longer true, so ask.
  return !reason && decided() ? undefined : readServer(kind, wanted, signal);
}

/** Whether a stub may be among the objects that are wanted. */
export function needsStub<T extends KubeObject>(
  kind: KindCache<T>,
  { namespace, labelSelector = '' }: ReadOptions,
): boolean {
  const matches = parseSelector(labelSelector);
  return kind.store
    .list(kind.resource?.namespaced ? namespace : undefined)
    .some((it) => isStub(it) && (!it.metadata.labels || matches(it.metadata.labels)));
}

/** Asks the server. Rejects with `CacheError` rather than hold more of a namespace than a tenant may. */
export async function readServer<T extends KubeObject>(
  kind: KindCache<T>,
  { namespace, name, labelSelector = '' }: Wanted,
  signal: AbortSignal | undefined,
): Promise<T[]> {
  const { select, usage } = kind;
  const both = (...selectors: (string | undefined)[]) => selectors.filter(Boolean).join(',');
  const options = {
    ...{ ...select, namespace, signal },
    labelSelector:
      both(formatSelector(select.labelSelector ?? ''), formatSelector(labelSelector)) || undefined,
    fieldSelector: both(select.fieldSelector, name === undefined ? undefined : nameSelector(name)),
  };
  const items: T[] = [];
  const held = new Map<string | undefined, number>();
  await kind.client.listEach(kind.ref, options, (item) => {
    const object = kind.prepare(item);
    const where = object.metadata.namespace;
    const bytes = (held.get(where) ?? 0) + usage.bytesOf(object);
    if (bytes > usage.maxReadBytes) throw new CacheError('parked', describeKind(kind.ref), where);
    held.set(where, bytes);
    items.push(object);
  });
  return items;
}
