import { addAbortListener } from 'node:events';
import type { Informer } from 'coppice/cache';
import { messageOf, parseKey, type KubeObject, stringifyJson, throughJson } from 'coppice/kube';
import type { Counter, Histogram, Telemetry } from 'coppice/telemetry';
import type { Run, RunResult, Versions } from 'coppice/workqueue';
import type { Assignment, ObserverStore } from './store.ts';
import { countProbe, type ProbeOutcome } from './observation.ts';
import type { ObserversOptions } from './options.ts';
import { nextProbeTime } from './schedule.ts';

/**
 * The `versions` of an add that follows a new assignment. They make the worker sync its store
 * first.
 */
export const assignmentChanged: Versions = { assignment: '1' };

/** The first wait before a postponed probe is retried. It grows up to the interval. */
const retryMs = 100;

/**
 * Replicas' scopes can differ briefly, so an observer is removed only after this long out of scope.
 */
const outOfScopeGraceMs = 60_000;

/**
 * Every replica keeps a copy of each state and is sent each change to it, so their size is limited.
 */
const maxStateLength = 65_536;
const maxFailureLength = 1_024;

const cancelled = new Error('the observer was replaced or stopped');

interface ProbeRunnerOptions<T extends KubeObject, Probe, State> {
  observers: ObserversOptions<T, Probe, State>;
  store: ObserverStore<Probe, State>;
  objects: Informer<T>;
  telemetry: Telemetry;
}

/** Handles the probe queue: each run of a key makes one probe, and then schedules the next. */
export class ProbeRunner<T extends KubeObject, Probe, State> {
  readonly #options: ProbeRunnerOptions<T, Probe, State>;
  readonly #inFlight = new Map<string, AbortController>();
  readonly #outOfScopeSince = new Map<string, number>();
  readonly #probes: Counter<'name' | 'result'>;
  readonly #durations: Histogram<'name'>;

  constructor(options: ProbeRunnerOptions<T, Probe, State>) {
    this.#options = options;
    this.#probes = options.telemetry.metrics.counter({
      name: 'coppice_observer_probes_total',
      help: 'Probes made by this replica, by result: success, failure or inconclusive.',
      labels: ['name', 'result'],
    });
    this.#durations = options.telemetry.metrics.histogram({
      name: 'coppice_observer_probe_duration_seconds',
      help: 'How long probes took.',
      labels: ['name'],
      buckets: [0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 10, 30],
    });
  }

  readonly handle = async (run: Run): Promise<RunResult | undefined> => {
    const { store } = this.#options;
    const { key } = run;
    if (this.#mayBeStale(run)) await store.sync(run.signal);
    const assignment = store.assignment(key);
    if (!assignment) return undefined;

    const startedAt = Date.now();
    const abort = new AbortController();
    this.#inFlight.set(key, abort);
    try {
      using _lost = addAbortListener(run.signal, () => abort.abort(cancelled));
      const shouldProbe = await this.#shouldProbe(key, assignment, run.signal);
      const outcome = shouldProbe ? await this.#probe(key, assignment, abort) : undefined;
      if (!outcome) return this.#postpone(run);
      if (postponedSince(run)) run.wrote({ resumed: run.versions['putOff'] ?? '' });
      await this.#record(run, assignment, outcome);
    } finally {
      this.#inFlight.delete(key);
    }
    const dueAt = nextProbeTime(assignment.uid, assignment.settings.intervalMs, startedAt);
    return { requeueAfterMs: Math.max(dueAt - Date.now(), 0) };
  };

  cancel(key: string): void {
    this.#inFlight.get(key)?.abort(cancelled);
    this.#outOfScopeSince.delete(key);
  }

  cancelAll(): void {
    for (const key of this.#inFlight.keys()) this.cancel(key);
  }

  /** Whether this replica's copy may lack what another wrote about the key. */
  #mayBeStale({ key, versions }: Run): boolean {
    const { store } = this.#options;
    if (!store.isLoaded || !store.assignment(key) || 'assignment' in versions) return true;
    return store.revision(key) < Number(versions['state'] ?? 0);
  }

  /**
   * Retries a probe that could not be made, with a wait that doubles until some replica makes it.
   * The key's `versions` carry when the postponement began (`putOff`) and which one last ended
   * (`resumed`), so that a success on any replica resets the wait.
   */
  #postpone(run: Run): RunResult | undefined {
    const settings = this.#options.store.assignment(run.key)?.settings;
    if (!settings) return undefined;
    const now = Date.now();
    const since = postponedSince(run) ?? now;
    run.wrote({ putOff: String(since) });
    return { requeueAfterMs: Math.min(retryMs + Math.max(now - since, 0), settings.intervalMs) };
  }

  /**
   * False if the object is out of scope or gone. It also removes the observer of an object that was
   * deleted while no replica was watching.
   */
  async #shouldProbe(key: string, { uid, version }: Assignment<Probe>, signal: AbortSignal) {
    const { store, objects, telemetry } = this.#options;
    const name = parseKey(key);
    const state = objects.state(name.namespace);
    if (state === undefined) {
      const since = this.#outOfScopeSince.get(key) ?? telemetry.clock.now();
      this.#outOfScopeSince.set(key, since);
      if (telemetry.clock.now() - since >= outOfScopeGraceMs) store.remove(key, uid);
      return false;
    }
    this.#outOfScopeSince.delete(key);
    if (state !== 'synced' || objects.get(name)?.metadata.uid === uid) return true;
    if ((await objects.getFresh(name, { version, signal }))?.metadata.uid === uid) return true;
    store.remove(key, uid);
    return false;
  }

  async #probe(
    key: string,
    { probe, settings: { timeoutMs } }: Assignment<Probe>,
    abort: AbortController,
  ): Promise<ProbeOutcome<State> | undefined> {
    const { observers, telemetry } = this.#options;
    const { signal } = abort;
    const startedAt = telemetry.clock.now();
    const cancelTimeout = telemetry.clock.after(timeoutMs, () =>
      abort.abort(new Error(`no answer within ${timeoutMs} ms`)),
    );
    let outcome: ProbeOutcome<State> | undefined;
    try {
      signal.throwIfAborted();
      // A probe that ignores its signal must not keep its slot.
      const answer = Promise.withResolvers<State | undefined>();
      using _abandon = addAbortListener(signal, () => answer.reject(signal.reason));
      observers
        .run(probe, { key: parseKey(key), timeoutMs, signal })
        .then(answer.resolve, answer.reject);
      const value = await answer.promise;
      outcome = value === undefined ? undefined : { value: checkedState(value) };
    } catch (error) {
      if (signal.reason === cancelled) return undefined;
      const failure = messageOf(signal.aborted ? signal.reason : error);
      outcome = { failure: failure.slice(0, maxFailureLength) };
    } finally {
      cancelTimeout();
    }
    const result = outcome ? ('value' in outcome ? 'success' : 'failure') : 'inconclusive';
    this.#probes.inc({ name: observers.name, result });
    this.#durations.observe({ name: observers.name }, (telemetry.clock.now() - startedAt) / 1000);
    return outcome;
  }

  /** Stores the outcome if it changes anything. A steady target costs no request to Redis. */
  async #record(run: Run, { uid, settings }: Assignment<Probe>, outcome: ProbeOutcome<State>) {
    const { store } = this.#options;
    const known = store.counted(run.key, uid);
    if (countProbe(known, outcome, settings) === known) return;
    await store.sync(run.signal);
    if (this.#inFlight.get(run.key)?.signal.reason === cancelled) return;
    if (store.assignment(run.key)?.uid !== uid) return;
    run.assertHeld();
    store.record(run.key, uid, countProbe(store.counted(run.key, uid), outcome, settings));
    run.wrote({ state: String(store.revision(run.key)) });
    await store.sync(run.signal);
  }
}

function postponedSince({ versions: { putOff = '0', resumed = '0' } }: Run): number | undefined {
  return Number(putOff) > Number(resumed) ? Number(putOff) : undefined;
}

function checkedState<State>(value: State): State {
  const { length } = stringifyJson(value);
  if (length <= maxStateLength) return throughJson(value) as State;
  throw new Error(`the state is ${length} characters of JSON; the limit is ${maxStateLength}`);
}
