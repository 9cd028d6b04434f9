import type { Clock } from '#base';
import type { Informer } from 'coppice/cache';
import type { Namespace } from 'coppice/kube';
import { isNewlyRestored, restoreLeftMs } from '../plan/restored.ts';

interface Restore {
  readonly uid: string | undefined;
  /** Ends the timer of its window. */
  readonly cancel: () => void;
  isUnderWay: boolean;
  hasHadHierarchy: boolean;
}

/** The namespaces that a cluster admin has just restored, and whose contents may still be on the way. */
export class RestoredNamespaces implements Disposable {
  readonly #namespaces: Pick<Informer<Namespace>, 'get'>;
  readonly #clock: Clock;
  readonly #onEnd: (name: string) => void;
  readonly #restores = new Map<string, Restore>();

  /** `onEnd` is called when a namespace has waited for as long as it may. */
  constructor(
    namespaces: Pick<Informer<Namespace>, 'get'>,
    clock: Clock,
    onEnd: (name: string) => void,
  ) {
    this.#namespaces = namespaces;
    this.#clock = clock;
    this.#onEnd = onEnd;
  }

  isBeingRestored(name: string): boolean {
    return this.#restoreOf(name)?.isUnderWay ?? false;
  }

  /** A hierarchy that has come and gone is not awaited: its deletion is a move. */
  isAwaitingHierarchy(name: string): boolean {
    const restore = this.#restoreOf(name);
    return restore !== undefined && restore.isUnderWay && !restore.hasHadHierarchy;
  }

  noteHierarchy(name: string): void {
    const restore = this.#restoreOf(name);
    if (restore) restore.hasHadHierarchy = true;
  }

  /** For a namespace that only looks restored, as a new one of HNC's does at a takeover. */
  dismiss(name: string): void {
    const restore = this.#restoreOf(name);
    if (restore) restore.isUnderWay = false;
  }

  [Symbol.dispose](): void {
    for (const { cancel } of this.#restores.values()) cancel();
  }

  /** It is made on first use, since a run can find a Namespace in the cache before its event comes. */
  #restoreOf(name: string): Restore | undefined {
    const namespace = this.#namespaces.get({ name });
    const known = this.#restores.get(name);
    if (known && known.uid === namespace?.metadata.uid) return known;
    if (!namespace || !isNewlyRestored(namespace, Date.now())) return undefined;
    const { uid, creationTimestamp } = namespace.metadata;
    known?.cancel();
    const cancel = this.#clock.after(restoreLeftMs(creationTimestamp, Date.now()), () => {
      this.#restores.delete(name);
      this.#onEnd(name);
    });
    const restore = { uid, cancel, isUnderWay: true, hasHadHierarchy: false };
    this.#restores.set(name, restore);
    return restore;
  }
}
