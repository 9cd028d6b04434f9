import { recordParking } from '#base';
import { EventRecorder } from 'coppice/kube';
import type { Context } from '../context.ts';
import type { Views } from './views.ts';

/** One kind in one namespace, whose tenant has no room for its objects. */
export interface Parking {
  readonly kind: string;
  readonly namespace: string;
  readonly since: number;
}

const checkMs = 1_000;

/** Reports each namespace that becomes parked, and has it join again once room has been made anywhere. */
export class Parkings implements AsyncDisposable {
  readonly #context: Context;
  readonly #views: Views;
  readonly #events: EventRecorder;
  #parked = new Map<string, Parking>();
  #cancel: () => void;

  constructor(context: Context, views: Views) {
    this.#context = context;
    this.#views = views;
    this.#events = new EventRecorder(context.client, 'coppice-gateway', context);
    this.#cancel = context.clock.after(checkMs, () => this.#check());
  }

  all(): Iterable<Parking> {
    return this.#parked.values();
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#cancel();
    return this.#events[Symbol.asyncDispose]();
  }

  #check(): void {
    const { clock } = this.#context;
    this.#cancel = clock.after(checkMs, () => this.#check());
    const [before, fitting] = [this.#parked, new Set<string>()];
    this.#parked = new Map();
    for (const view of this.#views.open) {
      for (const namespace of view.pending) {
        const state = view.state(namespace);
        if (state === 'synced') fitting.add(namespace);
        if (state !== 'parked') continue;
        const key = `${namespace}/${view.resourceName}`;
        const known = before.get(key) ?? this.#parked.get(key);
        const parking = known ?? { kind: view.resourceName, namespace, since: clock.now() };
        this.#parked.set(key, parking);
        if (!known) this.#report(parking);
      }
    }
    for (const namespace of fitting) this.#views.stateListeners.emit(namespace);
  }

  /** The gateway has only its operator's rights, which may not include Events. */
  #report(parking: Parking): void {
    const { kind, namespace } = parking;
    const tenant = this.#views.shown.shares.tenantOf(namespace);
    this.#context.log.warn(
      { kind, namespace, tenant },
      'a namespace is parked, since its tenant has no room',
    );
    const why = "this tenant's objects take more than its share of an operator's gateway";
    recordParking(this.#events, parking, why);
  }
}
