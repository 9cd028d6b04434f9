import { Waiters } from '#base';
import { versionPrecedes, versionReaches, type StreamState } from 'coppice/cache';
import { describeKind, groupOf, keyOf, type KubeObject, type Resource } from 'coppice/kube';
import pMap from 'p-map';
import type { Context } from '../context.ts';
import type { Feed, FeedEvent, FeedListener, Revision } from '../feeds/feed.ts';
import type { Encoder } from '../plan/encoder.ts';
import { Refusal } from '../plan/refusal.ts';
import { Journal, type JournalEvent } from './journal.ts';
import type { Place, ShownObjects } from './shown-objects.ts';
import { WriteOrder } from './write-order.ts';

/** A watch that is being served. */
export interface Watcher {
  /** The journal has grown. */
  wake(): void;
  /** The client must list again. */
  expire(cause: 'reset', why: string): void;
  /** Resolves once the client has been sent, and has read, what is in the journal now. */
  delivered(): Promise<void>;
}

export interface ViewOptions {
  key: string;
  /** It may have objects from an earlier view with this key. They are shown until more is known. */
  shown: ShownObjects;
  resource: Resource;
  encoder: Encoder;
  openFeed: (listener: FeedListener) => Feed;
  /** A namespace's stream may have another state. */
  onState: (namespace: string) => void;
  onKindGone: () => void;
  onClose: () => void;
}

/** One namespace in one view. */
interface Part extends Place {
  /**
   * `pending`: in scope, and clients have yet to be sent `upstream`. `live`: they get each change.
   * `left`: out of scope, so they get deletions at most.
   */
  mode: 'pending' | 'live' | 'left';
  /** What the server has, while it is `pending`. */
  upstream?: Map<string, KubeObject>;
  /** The room that `upstream` would take if it were shown. */
  upstreamBytes: number;
  /** The highest version among the events that clients have been sent. */
  reached: string;
}

/** How long a list waits for the event of an earlier write before it asks the server what to expect. */
const eventWaitMs = 100;
/** How long a client that has listed, or whose watch has ended, is expected to take to watch. */
const rewatchMs = 1_000;

/**
 * One selection of one resource across the scope, as clients see it: the objects, and the journal of
 * how they changed. `Membership` decides when a namespace's objects appear and disappear.
 */
export class View {
  readonly resource: Resource;
  readonly encoder: Encoder;
  readonly watchers = new Set<Watcher>();
  /** Are checked after each change of a stream's state, and each event. */
  readonly waiters: Waiters;
  isClosed = false;
  /** When a request last used it. */
  usedAt: number;
  readonly #context: Context;
  readonly #options: ViewOptions;
  readonly #shown: ShownObjects;
  readonly #feed: Feed;
  readonly #order: WriteOrder;
  readonly #parts = new Map<string, Part>();
  readonly #pending = new Set<string>();
  /** The caller's latest write in each namespace, until a list is known to reflect it. */
  readonly #writes = new Map<string, { version?: string }>();
  #journal: Journal | undefined;

  constructor(context: Context, options: ViewOptions) {
    this.#context = context;
    this.#options = options;
    this.resource = options.resource;
    this.encoder = options.encoder;
    this.waiters = new Waiters(context.clock);
    this.usedAt = context.clock.now();
    this.#order = new WriteOrder(context.clock, (event) => this.#apply(event));
    this.#shown = options.shown;
    for (const namespace of options.shown.namespacesOf(options.key))
      this.#parts.set(namespace, {
        view: options.key,
        namespace,
        mode: 'left',
        upstreamBytes: 0,
        reached: '',
      });
    this.#feed = options.openFeed({
      onEvent: (event) => {
        const part = this.#parts.get(event.namespace);
        if (part?.mode === 'live' && !this.#canShow(part, event)) this.#suspend(part);
        if (part?.mode === 'live') this.#order.push(event);
        else this.#apply(event);
      },
      onState: (namespace) => {
        this.waiters.recheck();
        if (this.#pending.has(namespace)) options.onState(namespace);
      },
      onKindGone: options.onKindGone,
    });
  }

  /** As kubectl takes it: `deployments.apps`. */
  get resourceName(): string {
    return describeKind({ group: this.resource.group, resource: this.resource.resource });
  }

  /** Whether it has begun to answer. */
  get isOpen(): boolean {
    return this.#journal !== undefined;
  }

  /** Throws a `Refusal` unless the view is open. */
  get journal(): Journal {
    if (this.#journal) return this.#journal;
    throw new Refusal('unavailable', `the view of ${this.resourceName} was reset; try again`);
  }

  /** The namespaces of the scope whose objects clients have yet to be sent. */
  get pending(): ReadonlySet<string> {
    return this.#pending;
  }

  /** A namespace is also `parked` while its tenant has no room for what clients would be sent. */
  state(namespace: string): StreamState {
    const state = this.#feed.state(namespace);
    const part = this.#parts.get(namespace);
    return state === 'synced' && part?.upstream && !this.#canPublish(part) ? 'parked' : state;
  }

  /** The namespaces of the scope whose objects are missing, or may be stale. */
  unreadable(): string[] {
    const isUnreadable = ([name, { mode }]: [string, Part]) =>
      mode === 'pending' || (mode === 'live' && this.state(name) !== 'synced');
    return [
      ...this.#parts
        .entries()
        .filter(isUnreadable)
        .map(([name]) => name),
    ].sort();
  }

  /** What clients see, by namespace and name. */
  objects(): KubeObject[] {
    return sortedValues(this.#parts).flatMap((part) => sortedValues(this.#shown.in(part)));
  }

  /** The kinds, as `group/Kind`, that own an object in `namespace`. Nothing if there is no object. */
  ownersIn(namespace: string): Set<string> | undefined {
    const objects = [
      ...this.#shown.in({ view: this.#options.key, namespace }).values(),
      ...(this.#parts.get(namespace)?.upstream?.values() ?? []),
    ];
    if (objects.length === 0) return undefined;
    const owners = objects.flatMap(({ metadata }) => metadata.ownerReferences ?? []);
    return new Set(owners.map(({ apiVersion, kind }) => `${groupOf(apiVersion)}/${kind}`));
  }

  /** Begins to answer, with every namespace that has synced. Lists get `version` at least. */
  open(version: string, isInherited: boolean): void {
    let highest = version;
    for (const namespace of this.#pending) {
      if (this.state(namespace) !== 'synced') continue;
      const reached = this.#feed.version(namespace);
      if (!versionReaches(highest, reached) && reached) highest = reached;
      this.publish(namespace);
    }
    this.#journal = new Journal(highest, {
      maxBytes: this.#context.limits.journalBytes,
      isInherited,
    });
    for (const namespace of this.#pending) this.#options.onState(namespace);
  }

  /** Lists and watches `namespace` anew. Clients see nothing of that until `publish`. */
  join(namespace: string): void {
    if (this.#parts.has(namespace)) this.stopStream(namespace);
    this.#parts.set(namespace, {
      view: this.#options.key,
      namespace,
      mode: 'pending',
      upstream: new Map(),
      upstreamBytes: 0,
      reached: '',
    });
    this.#pending.add(namespace);
    this.#feed.add(namespace);
  }

  /**
   * Sends clients what differs in a pending namespace, and from then on each change. It stays pending
   * if it has been parked since it synced: what the cache let go of would pass for deleted.
   */
  publish(namespace: string): void {
    const part = this.#parts.get(namespace);
    const upstream = part?.upstream;
    if (!upstream || ['parked', 'syncing'].includes(this.state(namespace))) return;
    if (!this.#canPublish(part)) return;
    Object.assign(part, { mode: 'live', upstream: undefined });
    this.#pending.delete(namespace);
    for (const [name, object] of this.#shown.in(part))
      if (!upstream.has(name)) this.#delete(part, object);
    for (const object of upstream.values()) this.#put(part, object);
    this.waiters.recheck();
  }

  /** From now on, clients learn only of deletions in `namespace`, and only until `stopStream`. */
  leave(namespace: string): void {
    this.#order.flush();
    const part = this.#parts.get(namespace);
    if (part) Object.assign(part, { mode: 'left', upstream: undefined });
    this.#pending.delete(namespace);
    this.#writes.delete(namespace);
    this.waiters.recheck();
  }

  stopStream(namespace: string): void {
    this.#feed.remove(namespace);
  }

  /** Tells clients that every object of a namespace that has left is deleted. */
  drop(namespace: string): void {
    const part = this.#parts.get(namespace);
    if (!part) return;
    for (const object of this.#shown.in(part).values()) this.#delete(part, object);
    this.#parts.delete(namespace);
  }

  /**
   * Call it as the caller's write of this resource is sent, and call the result when it has ended:
   * with `refused`, with the object's new version, or with nothing if that is not known.
   */
  beginWrite(namespace: string): (outcome: { refused?: boolean; version?: string }) => void {
    const part = this.#parts.get(namespace);
    if (!part) return () => undefined;
    const end = this.#order.begin(namespace);
    return ({ refused, version }) => {
      // A write that changes nothing has no event, and answers with a version that was sent before.
      end(version !== undefined && versionReaches(part.reached, version) ? undefined : version);
      if (refused || part.mode === 'left') return;
      const earlier = this.#writes.get(namespace);
      const isKnown = version !== undefined && (!earlier || earlier.version !== undefined);
      const latest = versionPrecedes(version ?? '', earlier?.version ?? '')
        ? earlier?.version
        : version;
      this.#writes.set(namespace, { version: isKnown ? latest : undefined });
    };
  }

  /** Resolves once `objects` reflects every write of the caller's that has ended. */
  async catchUp(signal: AbortSignal): Promise<void> {
    const catchUpWith = async ([namespace, write]: [string, { version?: string }]) => {
      await this.#catchUpIn(namespace, write.version, signal);
      if (this.#writes.get(namespace) === write) this.#writes.delete(namespace);
    };
    await pMap([...this.#writes], catchUpWith, { concurrency: 16 });
  }

  /** Resolves once every client has read what is in the journal now, or has had its chance to. */
  async delivered(): Promise<void> {
    const timeoutMs = this.usedAt + rewatchMs - this.#context.clock.now();
    if (timeoutMs > 0) await this.waiters.until(() => this.watchers.size > 0, { timeoutMs });
    await Promise.all(this.watchers.values().map((watcher) => watcher.delivered()));
  }

  /** Ends the streams, and has its watches list again. */
  close(why: string): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.#feed[Symbol.dispose]();
    this.#order.flush();
    this.#journal?.clear();
    for (const watcher of this.watchers) watcher.expire('reset', why);
    this.#journal = undefined;
    this.#parts.clear();
    this.#pending.clear();
    this.#options.onClose();
    this.waiters.recheck();
  }

  async #catchUpIn(
    namespace: string,
    version: string | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const part = this.#parts.get(namespace);
    const isUnreadable = () => part?.mode !== 'live' || this.state(namespace) === 'forbidden';
    if (!part || isUnreadable()) return;
    const hasReached = (wanted: string) =>
      this.isClosed || isUnreadable() || versionReaches(part.reached, wanted);
    if (
      version &&
      (await this.waiters.until(() => hasReached(version), { signal, timeoutMs: eventWaitMs }))
    )
      return;
    // The write may cause no event here. Until this view has what the server has, one is still to come.
    const now = await this.#feed.read(namespace, signal);
    const isShown = ({ name, resourceVersion }: Revision) =>
      this.#shown.in(part).get(name)?.metadata.resourceVersion === resourceVersion;
    const isCurrent = () =>
      hasReached(now.version) ||
      (this.#shown.in(part).size === now.items.length && now.items.every(isShown));
    if (!(await this.waiters.until(isCurrent, { signal, timeoutMs: this.#context.limits.syncMs })))
      throw new Refusal(
        'unavailable',
        `the watch of ${this.resourceName} in "${namespace}" is behind`,
      );
  }

  #canPublish(part: Part): boolean {
    const growth = part.upstreamBytes - this.#shown.bytesAt(part);
    return this.#shown.shares.hasRoom(part.namespace, growth);
  }

  #canShow(part: Part, { type, object }: FeedEvent): boolean {
    return type === 'put' ? this.#shown.fits(part, object) : type !== 'evict';
  }

  /** There is no room for a namespace of the scope. Clients keep what they have until there is. */
  #suspend(part: Part): void {
    this.#order.flush();
    Object.assign(part, { mode: 'pending', upstream: new Map(this.#shown.in(part)) });
    part.upstreamBytes = this.#shown.bytesAt(part);
    this.#pending.add(part.namespace);
    this.waiters.recheck();
  }

  #apply({ type, namespace, object, version }: FeedEvent): void {
    const part = this.#parts.get(namespace);
    const { name, uid } = object.metadata;
    if (!part) return;
    if (part.upstream) {
      part.upstreamBytes -= this.#shown.bytesOf(part.upstream.get(name));
      if (type === 'put') {
        part.upstream.set(name, object);
        part.upstreamBytes += this.#shown.bytesOf(object);
      } else part.upstream.delete(name);
      return;
    }
    const shown = this.#shown.in(part).get(name);
    if (type === 'put') {
      if (part.mode === 'live') this.#put(part, object);
    } else if (type === 'delete' && shown && shown.metadata.uid === uid) {
      // What became of an object after its namespace left is no longer the client's to see.
      this.#delete(part, part.mode === 'live' ? object : shown);
      if (!versionReaches(part.reached, version)) part.reached = version;
    }
    this.waiters.recheck();
  }

  #put(part: Part, object: KubeObject): void {
    const { name, uid, resourceVersion = '' } = object.metadata;
    const old = this.#shown.in(part).get(name);
    // A Namespace's stand-in has no uid.
    const isReplaced =
      old?.metadata.uid !== undefined && uid !== undefined && old.metadata.uid !== uid;
    if (isReplaced) this.#delete(part, old);
    const isNew = !old || isReplaced;
    const isChanged = isNew || old.metadata.resourceVersion !== resourceVersion;
    const json = isChanged && this.isOpen ? this.encoder.event(object) : undefined;
    this.#shown.put(part, object, this.encoder.isWhole ? json : undefined);
    if (!versionReaches(part.reached, resourceVersion)) part.reached = resourceVersion;
    if (json) this.#send(isNew ? 'ADDED' : 'MODIFIED', object, json);
  }

  #delete(part: Part, object: KubeObject): void {
    this.#shown.delete(part, object.metadata.name);
    if (this.isOpen) this.#send('DELETED', object, this.encoder.event(object));
  }

  #send(type: JournalEvent['type'], { metadata }: KubeObject, json: string): void {
    const version = metadata.resourceVersion ?? '';
    this.#journal?.append({ type, key: keyOf(metadata), version, object: json });
    for (const watcher of this.watchers) watcher.wake();
  }
}

function sortedValues<Value>(map: ReadonlyMap<string, Value>): Value[] {
  return [...map].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, value]) => value);
}
