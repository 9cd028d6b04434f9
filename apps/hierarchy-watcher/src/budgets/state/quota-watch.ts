import { Listeners, Waiters } from '#base';
import type { CacheEvent, Informer, Registration } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { keyOf, ResourceQuota } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';
import type { TreeWatch } from '../../state/tree-watch.ts';
import { scopedAnnotation } from '../names.ts';
import { usageOf, type Usage } from '../plan/accounts.ts';
import { enforcedKeys } from '../plan/quotas.ts';

/** A change among one namespace's ResourceQuotas. */
export interface QuotaChange {
  readonly namespace: string;
  /** The holders whose totals may be different. */
  readonly holders: readonly string[];
  /** A change of `usage` alone leaves the namespace's run nothing to do. */
  readonly what: 'listed' | 'usage' | 'settings';
}

interface Stream {
  readonly informer: Informer<ResourceQuota>;
  readonly registration: Registration;
}

/** Selects the ResourceQuotas of scoped budgets. */
export const scopedQuotas = {
  labelSelector: `${hnc.labels.quota}=true`,
  fieldSelector: `metadata.name!=${hnc.quotaName}`,
};

/**
 * The ResourceQuotas that stand for budgets. Only the leader watches them, and each term lists them
 * anew, so that no leader's view is older than the totals that the one before it wrote.
 */
export class QuotaWatch {
  readonly changes: Listeners<[QuotaChange]>;
  readonly #runtime: Runtime;
  readonly #trees: TreeWatch;
  readonly #waiters: Waiters;
  readonly #usages = new Map<string, Usage>();
  readonly #byHolder = new Map<string, Set<Usage>>();
  /** The namespaces in which the scoped ones are watched. */
  readonly #scopedIn = new Set<string>();
  #streams: Record<'unscoped' | 'scoped', Stream> | undefined;

  constructor(runtime: Runtime, trees: TreeWatch) {
    this.changes = new Listeners(runtime.telemetry.log);
    this.#runtime = runtime;
    this.#trees = trees;
    this.#waiters = new Waiters(runtime.telemetry.clock);
  }

  /** Watches until the result is disposed of. */
  open(): Disposable {
    const { cache } = this.#runtime;
    const stack = new DisposableStack();
    stack.defer(() => {
      this.#streams = undefined;
      for (const memory of [this.#usages, this.#byHolder, this.#scopedIn]) memory.clear();
    });
    const follow = (informer: Informer<ResourceQuota>): Stream => ({
      informer: stack.use(informer),
      registration: informer.addEventHandler((event) => this.#onEvent(event)),
    });
    const unscoped = follow(
      cache.watch(ResourceQuota, { fieldSelector: `metadata.name=${hnc.quotaName}` }),
    );
    const scoped = follow(cache.watch(ResourceQuota, { ...scopedQuotas, namespaces: [] }));
    this.#streams = { unscoped, scoped };
    unscoped.informer.onStateChange(() => this.#waiters.recheck());
    scoped.informer.onStateChange((namespace) => {
      if (namespace) this.changes.emit({ namespace, holders: [], what: 'settings' });
    });

    const rescope = (name: string) => {
      if (this.isMarked(name) === this.#scopedIn.has(name)) return;
      if (this.#scopedIn.delete(name)) scoped.informer.removeNamespace(name);
      else {
        this.#scopedIn.add(name);
        scoped.informer.addNamespace(name);
      }
    };
    for (const name of this.#trees.names()) rescope(name);
    stack.use(this.#trees.changes.add(({ name }) => rescope(name)));
    return stack;
  }

  /** Whether a namespace may have ResourceQuotas of scoped budgets. */
  isMarked(namespace: string): boolean {
    const annotations = this.#trees.accessBindingIn(namespace)?.metadata.annotations;
    return annotations?.[scopedAnnotation] === 'true';
  }

  /** Waits for the term's first list, for a short while. Throws if it has not come by then. */
  async listed(): Promise<void> {
    const isListed = () => isReadable(this.#streams?.unscoped);
    if (await this.#waiters.until(isListed, { timeoutMs: 5000 })) return;
    throw new Error(`the ResourceQuotas named ${hnc.quotaName} have not been listed yet`);
  }

  /** Those of a namespace's quotas that are known. */
  quotasIn(namespace: string): ResourceQuota[] {
    return Object.values(this.#streams ?? {}).flatMap((stream) =>
      isReadable(stream, namespace) ? stream.informer.list({ namespace }) : [],
    );
  }

  hasListedScoped(namespace: string): boolean {
    return isReadable(this.#streams?.scoped, namespace);
  }

  /** Whether the usages are complete: all unscoped ones, and the scoped ones wherever `needsScoped`. */
  isComplete(needsScoped: (namespace: string) => boolean): boolean {
    const { unscoped, scoped } = this.#streams ?? {};
    if (!unscoped?.registration.hasSynced() || !scoped) return false;
    if (scoped.registration.hasSynced()) return true;
    return [...this.#scopedIn].every((it) => scoped.registration.hasSynced(it) || !needsScoped(it));
  }

  /** The quotas that stand for any of a holder's budgets. */
  usagesFor(holder: string): Usage[] {
    return [...(this.#byHolder.get(holder) ?? [])];
  }

  usageOf(namespace: string, name: string): Usage | undefined {
    return this.#usages.get(keyOf({ namespace, name }));
  }

  /** Takes a deleted quota out of the totals. */
  forget(usage: Usage): void {
    this.#replace(keyOf(usage.quota.metadata), undefined);
    this.changes.emit({ ...usage, holders: [...usage.enforced.keys()], what: 'usage' });
  }

  #onEvent(event: CacheEvent<ResourceQuota>): void {
    const { type, object, initial } = event;
    const key = keyOf(object.metadata);
    const before = this.#usages.get(key);
    const isDeleted = type === 'delete' || type === 'evict';
    const usage = { ...usageOf(object, before, this.#runtime.telemetry.clock.now()), isDeleted };
    this.#replace(key, usage.enforced.size > 0 ? usage : undefined);
    const isUsage =
      event.type === 'update' &&
      usage.narrowed.length === 0 &&
      settingsOf(object) === settingsOf(event.old);
    this.changes.emit({
      namespace: usage.namespace,
      holders: [...usage.enforced.keys(), ...(before?.enforced.keys() ?? [])],
      what: initial ? 'listed' : isUsage ? 'usage' : 'settings',
    });
  }

  #replace(key: string, usage: Usage | undefined): void {
    const before = this.#usages.get(key);
    for (const holder of before?.enforced.keys() ?? []) {
      const usages = this.#byHolder.get(holder);
      if (before && usages?.delete(before) && usages.size === 0) this.#byHolder.delete(holder);
    }
    if (!usage) return void this.#usages.delete(key);
    this.#usages.set(key, usage);
    for (const holder of usage.enforced.keys())
      this.#byHolder.set(holder, (this.#byHolder.get(holder) ?? new Set()).add(usage));
  }
}

function isReadable(stream: Stream | undefined, namespace?: string): boolean {
  const state = stream?.informer.state(namespace);
  return state === 'synced' || state === 'disconnected';
}

function settingsOf(quota: ResourceQuota): string {
  const { metadata, spec } = quota;
  return JSON.stringify([{ ...metadata, resourceVersion: '' }, spec, enforcedKeys(quota)]);
}
