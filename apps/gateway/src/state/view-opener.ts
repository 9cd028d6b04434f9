import { ignoring } from '#base';
import { ForbiddenError } from 'coppice/kube';
import type { Context } from '../context.ts';
import { collectionRequest } from '../feeds/collection.ts';
import type { Selection } from '../plan/query.ts';
import { Refusal } from '../plan/refusal.ts';
import { isNamespaces } from '../plan/target.ts';
import type { ScopeDetails } from './scope-details.ts';
import type { View } from './view.ts';

/** When a namespace last synced for any view that is starting. Their lists all wait in one line. */
export interface SharedProgress {
  syncedAt: number;
}

export interface ViewOpenerOptions {
  readonly view: View;
  readonly selection: Selection;
  /** The namespaces that the view begins with. */
  readonly namespaces: Iterable<string>;
  readonly progress: SharedProgress;
}

const settled = ['synced', 'forbidden', 'parked'];

/**
 * Opens a new view once its first lists are in. It leaves a namespace out only for a fault of its own,
 * and not because the scope or the server is slow.
 */
export class ViewOpener {
  readonly #context: Context;
  readonly #view: View;
  readonly #selection: Selection;
  readonly #progress: SharedProgress;
  readonly #unsynced: Set<string>;
  #syncedAt: number;

  constructor(context: Context, { view, selection, namespaces, progress }: ViewOpenerOptions) {
    this.#context = context;
    this.#view = view;
    this.#selection = selection;
    this.#progress = progress;
    this.#unsynced = new Set(namespaces);
    this.#syncedAt = context.clock.now();
  }

  /** Call it when the state of a namespace may have changed. */
  recheck(namespace: string): void {
    if (this.#view.state(namespace) === 'synced' && this.#unsynced.delete(namespace))
      this.#progress.syncedAt = this.#syncedAt = this.#context.clock.now();
  }

  /** Rejects if no namespace can be read, or if the view is closed meanwhile. */
  async open(details: ScopeDetails, isInherited: boolean): Promise<void> {
    const view = this.#view;
    await this.#waitFor([...settled, 'disconnected']);
    // Streams retry for ever, even after an invalid selector. The server's answer to one more list says why.
    if (this.#noneIsReadable()) await this.#probe().catch(ignoring(ForbiddenError));
    await this.#waitFor(settled);
    await view.waiters.until(() => this.#everyIs(['synced']), {
      timeoutMs: this.#context.limits.forbiddenMs,
    });
    await this.#waitFor(settled);
    if (this.#noneIsReadable() || !this.#everyIs(settled)) await this.#probe();
    if (view.isClosed || this.#noneIsReadable())
      throw new Refusal('unavailable', `cannot read ${view.resourceName} in any namespace yet`);
    view.open(details.version, isInherited);
  }

  /** Waits until every namespace is in one of these states, for as long as the lists make progress. */
  async #waitFor(states: string[]): Promise<void> {
    const { clock, limits } = this.#context;
    const remainingMs = () => this.#progressAt() + limits.syncMs - clock.now();
    const isDone = () => this.#everyIs(states);
    while (remainingMs() > 0 && !isDone())
      await this.#view.waiters.until(isDone, { timeoutMs: remainingMs() });
  }

  /** Other views excuse only a namespace that has yet to have its turn, or they could delay this one for ever. */
  #progressAt(): number {
    const view = this.#view;
    const isInLine = (it: string) => view.pending.has(it) && view.state(it) === 'syncing';
    return this.#unsynced.values().some(isInLine)
      ? Math.max(this.#syncedAt, this.#progress.syncedAt)
      : this.#syncedAt;
  }

  /** Rejects with the server's error if even the namespace that is likeliest to answer does not. */
  async #probe(): Promise<void> {
    const { resource, pending } = this.#view;
    const namespace = this.#firstSynced() ?? pending.values().next().value;
    if (namespace === undefined || isNamespaces(resource)) return;
    const request = collectionRequest(resource, this.#selection, namespace);
    await this.#context.client.request({ ...request, query: { ...request.query, limit: 1 } });
  }

  #everyIs(states: string[]): boolean {
    return this.#view.pending.values().every((it) => states.includes(this.#view.state(it)));
  }

  #noneIsReadable(): boolean {
    return this.#view.pending.size > 0 && this.#firstSynced() === undefined;
  }

  #firstSynced(): string | undefined {
    return this.#view.pending.values().find((it) => this.#view.state(it) === 'synced');
  }
}
