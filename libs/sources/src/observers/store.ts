import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { versionPrecedes } from 'coppice/cache';
import { parseJson, stringifyJson, throughJson } from 'coppice/kube';
import type { SharedMap } from 'coppice/workqueue';
import { nothingObserved, type Observation, type CountedObservation } from './observation.ts';
import type { ProbeSettings } from './settings.ts';

/** All that any replica needs to probe for one object. */
export interface Assignment<Probe> {
  readonly uid: string;
  /**
   * A resource version of the object. If a cache has reached it and lacks the object, it is gone.
   */
  readonly version?: string;
  readonly probe: Probe;
  readonly settings: ProbeSettings;
}

interface StoredState<State> {
  readonly uid: string;
  /** Changes with each new observation, so that the queue can merge the replicas' reports of it. */
  readonly id: string;
  /** Grows with each write. */
  readonly revision: number;
  readonly tally: CountedObservation<State>;
}

export interface ObservedChange<State> {
  readonly key: string;
  readonly id: string;
  readonly previous: Observation<State>;
  readonly current: Observation<State>;
}

interface ObserverStoreEvents<State> {
  /** The assignment under `key` was made, replaced or removed, on any replica. */
  reassigned(key: string): void;
  changed(change: ObservedChange<State>): void;
}

const [assignmentPrefix, statePrefix] = ['probe:', 'state:'];

/**
 * What the replicas share about a set of observers: each object's assignment, and its observed
 * state. Reconciles write assignments and probes write states, under separate fields of one shared
 * map, so that neither can overwrite the other.
 */
export class ObserverStore<Probe, State> implements Disposable {
  readonly #map: SharedMap;
  readonly #events: ObserverStoreEvents<State>;
  readonly #states = new Map<string, StoredState<State>>();
  readonly #subscription: Disposable;
  readonly #openedAt = Date.now();
  #isLoaded = false;

  constructor(map: SharedMap, events: ObserverStoreEvents<State>) {
    this.#map = map;
    this.#events = events;
    for (const [field, text] of map.entries()) this.#onFieldChange(field, text);
    this.#subscription = map.onChange((field, text) => this.#onFieldChange(field, text));
  }

  /** Whether `sync` has succeeded once, so that the local copy is complete. */
  get isLoaded(): boolean {
    return this.#isLoaded;
  }

  /** Waits until the other replicas can see our writes, and we see theirs. */
  async sync(signal: AbortSignal): Promise<void> {
    await this.#map.flush(signal);
    this.#isLoaded = true;
  }

  keys(): string[] {
    return Array.from(this.#map.entries(), ([field]) => field)
      .filter((field) => field.startsWith(assignmentPrefix))
      .map((field) => field.slice(assignmentPrefix.length));
  }

  assignment(key: string): Assignment<Probe> | undefined {
    const text = this.#map.get(assignmentPrefix + key);
    return text === undefined ? undefined : (parseJson(text) as Assignment<Probe>);
  }

  /**
   * Stores `assignment` and returns true, unless it differs from the stored one only by a later
   * `version`. An earlier one follows a restore of etcd, and no cache may reach the stored one again.
   */
  assign(key: string, assignment: Assignment<Probe>): boolean {
    const old = this.assignment(key);
    const next = throughJson(assignment) as Assignment<Probe>;
    const isSame = isDeepStrictEqual({ ...old, version: '' }, { ...next, version: '' });
    if (isSame && !versionPrecedes(next.version ?? '', old?.version ?? '')) return false;
    this.#map.set(assignmentPrefix + key, stringifyJson(next));
    return true;
  }

  /**
   * Removes the assignment and the state, unless they belong to another object of the same name.
   */
  remove(key: string, uid: string | undefined): void {
    if (uid === undefined) return;
    if (this.assignment(key)?.uid === uid) this.#map.set(assignmentPrefix + key, undefined);
    if (this.#states.get(key)?.uid === uid) this.#map.set(statePrefix + key, undefined);
  }

  counted(key: string, uid: string | undefined): CountedObservation<State> {
    const stored = this.#states.get(key);
    return stored && stored.uid === uid ? stored.tally : nothingObserved;
  }

  /** The revision of `key`'s state that this replica has. */
  revision(key: string): number {
    return this.#states.get(key)?.revision ?? 0;
  }

  record(key: string, uid: string, tally: CountedObservation<State>): void {
    const old = this.#states.get(key);
    const isSame = old?.uid === uid && isDeepStrictEqual(old.tally.observation, tally.observation);
    // Based on the wall clock, so that it keeps growing even after the state has been removed.
    const revision = Math.max(this.revision(key) + 1, Date.now());
    const stored: StoredState<State> = { uid, revision, id: isSame ? old.id : randomUUID(), tally };
    this.#map.set(statePrefix + key, stringifyJson(stored));
  }

  /** The map itself is closed with the back end, after the last probe has ended. */
  [Symbol.dispose](): void {
    this.#subscription[Symbol.dispose]();
  }

  #onFieldChange(field: string, text: string | undefined): void {
    if (field.startsWith(assignmentPrefix)) {
      this.#events.reassigned(field.slice(assignmentPrefix.length));
      return;
    }
    const key = field.slice(statePrefix.length);
    if (text === undefined) return void this.#states.delete(key);
    const stored = parseJson(text) as StoredState<State>;
    const [previous, current] = [
      this.counted(key, stored.uid).observation,
      stored.tally.observation,
    ];
    // These are not changes: states that a new replica loads at its start, and older states that
    // other replicas restore after Redis lost its data.
    const isOld = !this.#isLoaded || (!this.#states.has(key) && stored.revision < this.#openedAt);
    this.#states.set(key, stored);
    if (isOld || isDeepStrictEqual(previous, current)) return;
    this.#events.changed({ key, id: stored.id, previous, current });
  }
}
