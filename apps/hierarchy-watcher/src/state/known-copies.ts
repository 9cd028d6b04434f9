import { Listeners } from '#base';
import type { Runtime } from 'coppice/controller';
import type { Namespace } from 'coppice/kube';
import type { PropagatedResource } from '../plan/resources.ts';
import type { Copy } from '../plan/summary.ts';

/** What is not watched in a namespace is listed again within this time. */
const sweepMs = 10 * 60_000;
/** In a large cluster it takes longer, so that the sweep's lists come at a bounded rate. */
const sweepMsPerNamespace = 300;
const shortestWaitMs = 10_000;
/** About 100 MB. Copies that are not remembered cost a list in each run. */
const maxCopies = 150_000;
/** One list takes at most one part in this many of the room that is left, so long ones give way first. */
const shareOfRoom = 50;

interface NamespaceCopies {
  /** Of the Namespace, so that any change to it brings the next list forward. */
  readonly version: string | undefined;
  readonly expiresAt: number;
  readonly copies: Map<string, readonly Copy[]>;
  /** These outlast the copies, so that a sweep leaves no gap in the totals. */
  readonly counts: Map<string, number>;
}

/**
 * The copies that each namespace had after its last run. Admission lets nobody but the leader change
 * them, so they stand in for a watch where there is none.
 */
export class KnownCopies {
  /** Called with the namespace when a count has changed. */
  readonly countChanges: Listeners<[string]>;
  readonly #clock: Runtime['telemetry']['clock'];
  readonly #namespaces = new Map<string, NamespaceCopies>();
  /** The namespaces whose copies are from an earlier term, so that another leader may have written. */
  #doubted = new Set<string>();
  #size = 0;

  constructor({ clock, log }: Runtime['telemetry']) {
    this.countChanges = new Listeners(log);
    this.#clock = clock;
  }

  /** Call it as a run starts. It forgets the copies if they are doubted or due for a sweep, or the Namespace has changed. */
  open({ metadata: { name, resourceVersion: version } }: Namespace): void {
    const old = this.#namespaces.get(name);
    const now = this.#clock.now();
    const isDoubted = this.#doubted.delete(name);
    if (old && old.version === version && now < old.expiresAt && !isDoubted) return;
    const periodMs = Math.max(sweepMs, this.#namespaces.size * sweepMsPerNamespace);
    const expiresAt = now + periodMs * (0.7 + Math.random() / 4);
    const counts = old?.counts ?? new Map<string, number>();
    this.#size -= sizeOf(old);
    this.#namespaces.set(name, { version, expiresAt, copies: new Map(), counts });
  }

  get(kind: PropagatedResource, namespace: string): readonly Copy[] | undefined {
    return this.#namespaces.get(namespace)?.copies.get(kind.name);
  }

  countOf(kind: PropagatedResource, namespace: string): number | undefined {
    return this.#namespaces.get(namespace)?.counts.get(kind.name);
  }

  /** With `undefined`, as after a write whose outcome is unknown, the next run reads them again. */
  set(kind: PropagatedResource, namespace: string, copies: readonly Copy[] | undefined): void {
    const known = this.#namespaces.get(namespace);
    if (known) this.#drop(known, kind.name);
    if (!copies || !known) return;
    if (copies.length * shareOfRoom <= maxCopies - this.#size) {
      // An array that was filtered has room for many more, and its copy has none.
      known.copies.set(kind.name, copies.slice());
      this.#size += copies.length;
    }
    if (known.counts.get(kind.name) === copies.length) return;
    known.counts.set(kind.name, copies.length);
    this.countChanges.emit(namespace);
  }

  /** The time until a namespace's sweep, if it has one. */
  sweepAfterMs(namespace: string): number | undefined {
    const known = this.#namespaces.get(namespace);
    return known && Math.max(known.expiresAt - this.#clock.now(), shortestWaitMs);
  }

  /** Forgets every other resource, since anyone may change the copies of one that is ignored. */
  retain(kinds: readonly PropagatedResource[]): void {
    const kept = new Set(kinds.filter(({ mode }) => mode !== 'Ignore').map(({ name }) => name));
    for (const known of this.#namespaces.values()) {
      for (const name of known.counts.keys()) {
        if (kept.has(name)) continue;
        this.#drop(known, name);
        known.counts.delete(name);
      }
    }
  }

  forget(namespace: string): void {
    this.#size -= sizeOf(this.#namespaces.get(namespace));
    this.#namespaces.delete(namespace);
  }

  /** Call it as a term ends. Until the copies are confirmed, a run lists them again. */
  doubt(): void {
    this.#doubted = new Set(this.#namespaces.keys());
  }

  confirmDoubted(): void {
    this.#doubted.clear();
  }

  forgetDoubted(): void {
    for (const namespace of this.#doubted) this.forget(namespace);
    this.#doubted.clear();
  }

  clear(): void {
    this.#namespaces.clear();
    this.#size = 0;
  }

  #drop({ copies }: NamespaceCopies, resource: string): void {
    this.#size -= copies.get(resource)?.length ?? 0;
    copies.delete(resource);
  }
}

function sizeOf(known: NamespaceCopies | undefined): number {
  return known?.copies.values().reduce((sum, { length }) => sum + length, 0) ?? 0;
}
