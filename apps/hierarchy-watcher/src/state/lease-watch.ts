import { versionReaches, type Informer } from 'coppice/cache';
import type { Runtime } from 'coppice/controller';
import { Lease, type Term } from 'coppice/kube';
import { watcherName } from '../names.ts';
import type { KnownCopies } from './known-copies.ts';

/**
 * The watch of the watcher's own Lease. A leader that misses a renewal begins a new term, and keeps
 * its known copies if this watch has shown, without a break, that nobody else led in between.
 *
 * It also gives the cache a write from the last few seconds. Any restore of etcd undoes that one, and
 * so is noticed even if the versions have caught up.
 */
export class LeaseWatch {
  readonly #informer: Informer<Lease>;
  readonly #namespace: string;
  readonly #known: KnownCopies;
  /** The version at which the present term began, if this replica leads. */
  #termVersion: string | undefined;
  /** The last version that has been judged. */
  #seenVersion = '0';

  constructor({ cache, namespace }: Runtime, known: KnownCopies) {
    this.#namespace = namespace;
    this.#known = known;
    const fieldSelector = `metadata.name=${watcherName}`;
    this.#informer = cache.watch(Lease, { namespaces: [namespace], fieldSelector });
    this.#informer.onStateChange(() => known.forgetDoubted());
    this.#informer.addEventHandler((event) => {
      const holder = event.object.spec?.holderIdentity;
      if (event.type !== 'update' || event.old.spec?.holderIdentity !== holder)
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
    if (this.#termVersion === undefined || this.#informer.state(this.#namespace) !== 'synced')
      return;
    if (versionReaches(this.#seenVersion, this.#termVersion)) this.#known.confirmDoubted();
  }
}
