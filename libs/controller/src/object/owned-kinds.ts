import type { Informer } from 'coppice/cache';
import {
  describeKind,
  keyOf,
  parseKey,
  UnknownKindError,
  type Kind,
  type KindRef,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { enqueueEvents, toOwner, type SourceContext } from 'coppice/sources';
import type { SharedMap } from 'coppice/workqueue';
import { z } from 'zod';

/** Tenants choose these kinds, so there are limits: for one object, and on those that do not exist. */
const maxKindsPerObject = 64;
const maxMissingKinds = 100;

const refsSchema = z.array(
  z.union([
    z.string(),
    z.object({ apiVersion: z.string(), kind: z.string() }),
    z.object({
      group: z.string().optional(),
      version: z.string().optional(),
      resource: z.string(),
    }),
  ]),
);
type Ref = z.infer<typeof refsSchema>[number];

interface OwnedWatch {
  informer: Informer<KubeObject>;
  /** The keys that want the kind, by namespace. Cluster-scoped owners are under ''. */
  keys: Map<string, Set<string>>;
}

interface OwnedKindsOptions extends SourceContext {
  client: KubeClient;
  owner: Kind<KubeObject>;
  /** For each key, the kinds that it asked for. Every replica watches all that it names. */
  shared: SharedMap;
  /** The kinds in `owns`, which are watched everywhere already. */
  declared: ReadonlySet<string>;
}

/** The kinds that reconciles ask to have watched, each only where an object wants it. */
export class OwnedKinds implements Disposable {
  readonly #options: OwnedKindsOptions;
  readonly #watches = new Map<string, OwnedWatch>();
  readonly #wanted = new Map<string, Map<string, Ref>>();
  readonly #subscription: Disposable;

  constructor(options: OwnedKindsOptions) {
    const { shared } = options;
    this.#options = options;
    for (const [key, value] of shared.entries()) this.#follow(key, value);
    this.#subscription = shared.onChange((key, value) => this.#follow(key, value));
  }

  /** Forgets the kinds of owners that are deleted or out of scope. */
  followOwners<T extends KubeObject>(owners: Informer<T>): void {
    const { enqueue, shared, signal } = this.#options;
    owners.addEventHandler(({ type, version, object: { kind, metadata } }) => {
      if (!this.#wanted.has(keyOf(metadata))) return;
      if (type === 'evict') this.keepOnly(keyOf(metadata));
      // The name may be in use again by now. Only a run can tell.
      if (type !== 'delete') return;
      const { namespace, name } = metadata;
      const cause = { type: 'event', verb: type, kind, namespace, name, version };
      enqueue(metadata, { priority: 'low', cause });
    });
    const forgetOutOfScope = () => {
      for (const key of [...this.#wanted.keys()])
        if (!owners.state(parseKey(key).namespace)) this.keepOnly(key);
    };
    shared.flush(signal).then(forgetOutOfScope, () => undefined); // The operator stopped first.
  }

  /** Watches `kind` for `key`, and waits for its list. `asked` collects a run's kinds for `keepOnly`. */
  async watch(
    key: string,
    kind: KindRef<KubeObject>,
    run: { asked: Set<string>; signal: AbortSignal },
  ): Promise<void> {
    const { client, declared, owner } = this.#options;
    const { namespace } = parseKey(key);
    const resource = await client.discovery.resolve(kind).catch((error: unknown) => {
      // It is watched all the same, so that the owner is reconciled when the CRD comes.
      if (error instanceof UnknownKindError && this.#hasRoomForMissing())
        this.#want(key, refsSchema.element.parse(kind), run);
      throw error;
    });
    if (namespace && !resource.namespaced) {
      throw new TypeError(
        `a ${owner.kind} cannot own a ${resource.kind}: that kind is cluster-scoped`,
      );
    }
    const ref = { apiVersion: resource.apiVersion, kind: resource.kind };
    if (declared.has(describeKind(ref))) return;
    this.#want(key, ref, run);
    const informer = this.#watches.get(describeKind(ref))?.informer;
    if (namespace) informer?.prioritize(namespace);
    await informer?.settled({ namespace, signal: run.signal });
    if (!informer || informer.state(namespace) === 'synced') return;
    // The watch may be between retries. The server says whether the fault is still there.
    if (namespace)
      await client.list(ref, { namespace, limit: 1, metadataOnly: true, signal: run.signal });
  }

  /** Drops the kinds of `key` that are not among `asked`. */
  keepOnly(key: string, asked: ReadonlySet<string> = new Set()): void {
    const wanted = [...(this.#wanted.get(key) ?? [])];
    const kept = wanted.filter(([name]) => asked.has(name)).map(([, ref]) => ref);
    if (kept.length < wanted.length) this.#publish(key, kept);
  }

  [Symbol.dispose](): void {
    this.#subscription[Symbol.dispose]();
    for (const { informer } of this.#watches.values()) informer[Symbol.dispose]();
  }

  #hasRoomForMissing(): boolean {
    return (
      [...this.#watches.values()].filter(({ informer }) => !informer.resource).length <
      maxMissingKinds
    );
  }

  #want(
    key: string,
    ref: Ref,
    { asked, signal }: { asked: Set<string>; signal: AbortSignal },
  ): void {
    signal.throwIfAborted();
    const name = describeKind(ref);
    if (!asked.has(name) && asked.size >= maxKindsPerObject) {
      throw new RangeError(
        `cannot watch ${name}: an object can own at most ${maxKindsPerObject} kinds`,
      );
    }
    asked.add(name);
    const wanted = [...(this.#wanted.get(key) ?? [])];
    if (wanted.some(([known]) => known === name)) return;
    // Failing runs never get to `keepOnly`, so the kinds of earlier runs are dropped here.
    const kept =
      wanted.length < maxKindsPerObject ? wanted : wanted.filter(([known]) => asked.has(known));
    this.#publish(key, [...kept.map(([, known]) => known), ref]);
  }

  #publish(key: string, refs: Ref[]): void {
    this.#options.shared.set(key, refs.length > 0 ? JSON.stringify(refs) : undefined);
  }

  #follow(key: string, value = '[]'): void {
    const before = this.#wanted.get(key) ?? new Map<string, Ref>();
    const after = new Map(parseRefs(value).map((ref) => [describeKind(ref), ref]));
    if (after.size > 0) this.#wanted.set(key, after);
    else this.#wanted.delete(key);
    for (const [name, ref] of after) if (!before.has(name)) this.#join(key, name, ref);
    for (const name of before.keys()) if (!after.has(name)) this.#leave(key, name);
  }

  #join(key: string, name: string, ref: Ref): void {
    const { namespace = '' } = parseKey(key);
    const { informer, keys } = this.#watches.get(name) ?? this.#open(name, ref, namespace !== '');
    keys.set(namespace, (keys.get(namespace) ?? new Set<string>()).add(key));
    if (namespace) informer.addNamespace(namespace);
  }

  #leave(key: string, name: string): void {
    const { namespace = '' } = parseKey(key);
    const watch = this.#watches.get(name);
    const keys = watch?.keys.get(namespace);
    if (!watch || !keys?.delete(key) || keys.size > 0) return;
    watch.keys.delete(namespace);
    if (namespace) watch.informer.removeNamespace(namespace);
    if (watch.keys.size > 0) return;
    watch.informer[Symbol.dispose]();
    this.#watches.delete(name);
  }

  #open(name: string, ref: Ref, narrow: boolean): OwnedWatch {
    const { cache, enqueue, owner } = this.#options;
    const informer = cache.watch<KubeObject>(ref, narrow ? { namespaces: [] } : {});
    const watch: OwnedWatch = { informer, keys: new Map() };
    enqueueEvents(informer, this.#options, {
      map: toOwner(owner),
      when: (event) => !event.initial,
    });
    // A first list cannot show what was deleted before it, so the owners look for themselves.
    informer.onStateChange((namespace, state, resumed) => {
      if (state !== 'synced' || resumed) return;
      const groups = narrow && namespace ? [watch.keys.get(namespace)] : watch.keys.values();
      const cause = { type: 'first-list', kind: informer.resource?.kind, namespace };
      for (const keys of groups)
        for (const key of keys ?? []) enqueue(parseKey(key), { priority: 'low', cause });
    });
    this.#watches.set(name, watch);
    return watch;
  }
}

/** Another version of the operator may have written the entry. What cannot be read asks for nothing. */
function parseRefs(value: string): Ref[] {
  try {
    return refsSchema.parse(JSON.parse(value));
  } catch {
    return [];
  }
}
