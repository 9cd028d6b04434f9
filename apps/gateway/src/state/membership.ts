import { sleep, Wakeup } from '#base';
import { ForbiddenError, Namespace } from 'coppice/kube';
import type { ScopeChange } from 'coppice/sources';
import type { Context } from '../context.ts';
import { Refusal } from '../plan/refusal.ts';
import type { Target } from '../plan/target.ts';
import { planWaves } from '../plan/waves.ts';
import type { ScopeDetails } from './scope-details.ts';
import type { View } from './view.ts';
import type { Views } from './views.ts';

/** What clients see of a namespace that leaves the scope: its last state, or deletions. */
export type OnLeave = 'keep' | 'drop';

export interface MembershipOptions {
  /** `keep` by default. */
  onLeave?: OnLeave;
  /**
   * The caller has other rights in each namespace, as a person has. A kind that is forbidden in one is
   * then no fault, and does not stop writes there.
   */
  rightsVary?: boolean;
}

/** Writes are allowed only while a namespace is `active`. */
type Phase = 'joining' | 'active' | 'left';

/** One stay of a namespace in the scope, or out of it. */
interface Member {
  readonly name: string;
  readonly since: number;
  phase: Phase;
  readonly wakeup: Wakeup;
  /** Aborts when the next stay begins. */
  readonly stop: AbortController;
  keptBytes: number;
}

/** Time for a client's informers to take in one wave, once it has read it. */
const pauseMs = 25;
/** Deletions that were on their way when a namespace left arrive within this time. */
const lingerMs = 1_000;
/** How often to ask whether a kept namespace still exists, if the account may ask. */
const keptPollMs = 30_000;
/** How long writes are refused after the last object has gone. By then RBAC refuses them. */
const refuseMs = 30_000;

/** Takes namespaces into and out of every view, in an order that misleads no controller. */
export class Membership implements Disposable {
  keptBytes = 0;
  readonly #context: Context;
  readonly #views: Views;
  readonly #details: ScopeDetails;
  readonly #options: MembershipOptions;
  /** In the order in which their stays began. */
  readonly #members = new Map<string, Member>();
  #isScopeKnown = false;

  constructor(context: Context, views: Views, details: ScopeDetails, options: MembershipOptions) {
    this.#context = context;
    this.#views = views;
    this.#details = details;
    this.#options = options;
    views.stateListeners.add((name) => this.#recheck(name));
    details.deletions.add((name) => this.#members.get(name)?.wakeup.wake());
  }

  phases(): Iterable<Phase> {
    return this.#members.values().map(({ phase }) => phase);
  }

  /** The first change adds the whole scope. */
  changeScope({ added, removed }: ScopeChange): void {
    const views = this.#views;
    const { shares } = views.shown;
    for (const name of removed) shares.setTenant(name, undefined);
    for (const [name, tenant] of added) shares.setTenant(name, tenant);
    for (const name of removed) if (views.namespaces.delete(name)) this.#beginLeaving(name);
    for (const name of added.keys()) {
      if (views.namespaces.has(name)) continue;
      views.namespaces.add(name);
      const member = this.#beginStay(name, 'joining');
      for (const view of views.all) view.join(name);
      this.#run(member, this.#join(member));
    }
    views.release();
    if (this.#isScopeKnown) return;
    this.#isScopeKnown = true;
    views.awaitRelists();
    // These left during an earlier process, or while there was none.
    const shown = new Set(views.shown.views().flatMap((it) => views.shown.namespacesOf(it)));
    for (const name of shown.difference(views.namespaces)) this.#beginLeaving(name);
  }

  /** Throws a `Refusal` if a write would rest on a picture of its namespace that is partial or old. */
  assertWritable(target: Target): void {
    const { namespace = '', group } = target;
    const member = this.#members.get(namespace);
    // Leadership and reviews do not depend on what is watched.
    if (!member || group === 'coordination.k8s.io' || group === 'authorization.k8s.io') return;
    if (member.phase === 'left')
      throw new Refusal('left', `the namespace "${namespace}" has left the scope`);
    if (member.phase === 'joining')
      throw new Refusal('joining', `the namespace "${namespace}" is still joining the scope`);
    // A controller writes one kind because of what it sees of another.
    for (const view of this.#pendingViews(namespace)) {
      const state = view.state(namespace);
      if (state === 'forbidden' && !this.#needsForbidden(target, view, member)) continue;
      throw new Refusal(
        'unreadable',
        `writes in "${namespace}" are refused until its ${view.resourceName} can be read (${state})`,
      );
    }
  }

  [Symbol.dispose](): void {
    for (const name of this.#members.keys()) this.#endStay(name);
  }

  /**
   * Whether a write depends on a kind that is forbidden in its namespace. Once a grant is overdue, the
   * operator may be meant to lack it. Its view can still be open, since any one tenant can grant the
   * right, and that must not stop the writes of all others.
   */
  #needsForbidden(target: Target, view: View, { since }: Member): boolean {
    const { clock, limits } = this.#context;
    if (this.#options.rightsVary) return false;
    return (
      clock.now() - since < limits.syncMs ||
      this.#details.isPrimary(view.resource) ||
      this.#views.of(target).includes(view)
    );
  }

  #beginLeaving(name: string): void {
    const member = this.#beginStay(name, 'left');
    for (const view of this.#views.all) view.leave(name);
    this.#run(member, this.#leave(member));
  }

  #beginStay(name: string, phase: Phase): Member {
    this.#endStay(name);
    const member = {
      name,
      since: this.#context.clock.now(),
      phase,
      wakeup: new Wakeup(this.#context.clock),
      stop: new AbortController(),
      keptBytes: 0,
    };
    this.#members.set(name, member);
    return member;
  }

  #endStay(name: string): void {
    const member = this.#members.get(name);
    member?.stop.abort();
    this.keptBytes -= member?.keptBytes ?? 0;
    this.#members.delete(name);
  }

  #run({ name, stop }: Member, work: Promise<void>): void {
    work.catch((err: unknown) => {
      if (!stop.signal.aborted)
        this.#context.log.error({ err, namespace: name }, 'cannot follow the scope');
    });
  }

  /** A kind that could not be read when the namespace joined takes the same steps once it can. */
  #recheck(name: string): void {
    const member = this.#members.get(name);
    if (member?.phase === 'joining') member.wakeup.wake();
    else if (
      member?.phase === 'active' &&
      this.#pendingViews(name).some((it) => it.state(name) === 'synced')
    ) {
      member.phase = 'joining';
      this.#run(member, this.#join(member));
    }
  }

  #pendingViews(name: string): View[] {
    return this.#views.open.filter((view) => view.pending.has(name));
  }

  async #join(member: Member): Promise<void> {
    const { clock, counters, limits, log } = this.#context;
    const {
      name,
      wakeup,
      stop: { signal },
    } = member;
    const startedAt = clock.now();
    const remainingMs = () => {
      const states = this.#pendingViews(name).map((view) => view.state(name));
      if (states.every((state) => state === 'synced')) return 0;
      const isSettled = states.every((state) => ['synced', 'forbidden', 'parked'].includes(state));
      return startedAt + (isSettled ? limits.forbiddenMs : limits.syncMs) - clock.now();
    };
    const hasViews = this.#pendingViews(name).length > 0;
    while (remainingMs() > 0) {
      // A view that is dropped meanwhile wakes nobody.
      await wakeup.wait({ signal, timeoutMs: Math.min(remainingMs(), 1_000) });
      signal.throwIfAborted();
    }

    const views = this.#pendingViews(name).filter((view) => view.state(name) === 'synced');
    const wasShown = this.#views.shown.has(name);
    const waves = this.#waves(name, views);
    await this.#inWaves(waves, (view) => view.publish(name), signal);
    // A client may be acting on what it had there already, so it must read the last wave too.
    if (wasShown) await this.#pauseAfter(waves.at(-1) ?? [], signal);
    signal.throwIfAborted();
    member.phase = 'active';
    if (hasViews) {
      counters.joins.observe({}, (clock.now() - startedAt) / 1000);
      log.info({ namespace: name }, 'a namespace has joined');
    }
    this.#recheck(name);
  }

  async #leave(member: Member): Promise<void> {
    const { clock, log } = this.#context;
    const {
      name,
      stop: { signal },
    } = member;
    log.info({ namespace: name }, 'a namespace has left');
    if (this.#options.onLeave !== 'drop') await this.#keepUntilDeleted(member);
    signal.throwIfAborted();
    for (const view of this.#views.all) view.stopStream(name);
    await this.#inWaves(
      this.#waves(name, this.#views.all).reverse(),
      (view) => view.drop(name),
      signal,
    );
    signal.throwIfAborted();
    // A view may have started between two waves.
    for (const view of this.#views.all) view.drop(name);
    this.#views.forget(name);
    await sleep(clock, refuseMs, signal);
    if (!signal.aborted) this.#endStay(name);
  }

  /** Resolves once the namespace is known to be deleted, or none of its objects is left. */
  async #keepUntilDeleted(member: Member): Promise<void> {
    const { client } = this.#context;
    const {
      name,
      wakeup,
      stop: { signal },
    } = member;
    let mayAsk = true;
    const isDeleted = async () => {
      try {
        const found = await client.find(Namespace, { name }, { metadataOnly: true, signal });
        return !found || found.metadata.deletionTimestamp !== undefined;
      } catch (error) {
        if (error instanceof ForbiddenError) mayAsk = false;
        return false;
      }
    };
    const isOver = async () => {
      const isEmpty = !this.#views.shown.has(name);
      const result = isEmpty || this.#details.wasDeleted(name) || (mayAsk && (await isDeleted()));
      signal.throwIfAborted();
      return result;
    };

    for (let timeoutMs = lingerMs; !(await isOver()); timeoutMs = keptPollMs) {
      await wakeup.wait({ signal, timeoutMs });
      signal.throwIfAborted();
      if (member.keptBytes === 0) this.#keep(member);
    }
    this.keptBytes -= member.keptBytes;
    member.keptBytes = 0;
  }

  /** Ends a namespace's streams. Its objects go on counting against its tenant's share. */
  #keep(member: Member): void {
    for (const view of this.#views.all) view.stopStream(member.name);
    member.keptBytes = this.#views.shown.shares.bytesIn(member.name);
    this.keptBytes += member.keptBytes;
  }

  /** Views with no object in the namespace need no wave of their own. */
  #waves(name: string, views: View[]): View[][] {
    const kinds = views.map((view) => ({ view, owners: view.ownersIn(name) }));
    const [first = [], ...rest] = planWaves(
      kinds.flatMap(({ view, owners }) => {
        const { group, kind } = view.resource;
        return owners
          ? {
              view,
              owners,
              kind: `${group}/${kind}`,
              isPrimary: this.#details.isPrimary(view.resource),
            }
          : [];
      }),
    );
    const empty = kinds.filter(({ owners }) => !owners);
    return [[...empty, ...first], ...rest].map((wave) => wave.map(({ view }) => view));
  }

  async #inWaves(waves: View[][], send: (view: View) => void, signal: AbortSignal): Promise<void> {
    for (const [index, wave] of waves.entries()) {
      if (index > 0) await this.#pauseAfter(waves[index - 1] ?? [], signal);
      signal.throwIfAborted();
      wave.forEach(send);
    }
  }

  async #pauseAfter(wave: View[], signal: AbortSignal): Promise<void> {
    await Promise.all(wave.map((view) => view.delivered()));
    await sleep(this.#context.clock, pauseMs, signal);
  }
}
