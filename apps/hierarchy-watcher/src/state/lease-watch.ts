import { versionReaches } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { Lease, type Term } from 'coppice/kube';
import { watcherName } from '../names.ts';
import type { KnownCopies } from './known-copies.ts';

/**
 * The watch of the watcher's own Lease. A leader that misses a renewal begins a new term, and keeps
 * its known copies if the Lease shows that nobody else led in between.
 *
 * It also gives the cache a write from the last few seconds. Any restore of etcd undoes that one, and
 * so is noticed even if the versions have caught up.
 */
export class LeaseWatch {
  readonly #known: KnownCopies;
  /** The version at which the present term began, if this replica leads. */
  #termVersion: string | undefined;
  /** The last version that has been judged. */
  #seenVersion = '0';

  constructor({ cache, namespace }: Runtime, known: KnownCopies) {
    this.#known = known;
    const fieldSelector = `metadata.name=${watcherName}`;
    const informer = cache.watch(Lease, { namespaces: [namespace], fieldSelector });
    informer.addEventHandler((event) => {
      if (event.type !== 'update' || hasChangedHands(event.old, event.object))
        known.forgetDoubted();
      this.#seenVersion = event.version;
      this.#confirm();
    });
  }

  /** Call it as a term begins, and dispose of the result as it ends. */
  during({ epoch }: Term): Disposable {
    this.#termVersion = String(epoch);
    this.#confirm();
    return {
      [Symbol.dispose]: () => {
        this.#termVersion = undefined;
        this.#known.doubt();
      },
    };
  }

  #confirm(): void {
    if (this.#termVersion === undefined) return;
    if (versionReaches(this.#seenVersion, this.#termVersion)) this.#known.confirmDoubted();
  }
}

/** An update that comes from a list can span another's whole term, so the holder alone does not tell. */
function hasChangedHands(before: Lease, after: Lease): boolean {
  return (
    before.metadata.uid !== after.metadata.uid ||
    before.spec?.holderIdentity !== after.spec?.holderIdentity ||
    before.spec?.leaseTransitions !== after.spec?.leaseTransitions
  );
}
