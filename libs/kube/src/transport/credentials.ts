import type { Clock } from '#base';
import { messageOf } from '../errors.ts';
import { Identity, type Credential } from './identity.ts';
import type { Target } from './kubeconfig.ts';

/** Token and certificate files are read again this often, as client-go does. */
const maxAgeMs = 60_000;
/** A refused credential is renewed at most this often, so a revoked user starts no plugin storm. */
const minAgeMs = 1_000;
/** A plugin that hangs is given up, so that a later request can start another. */
const pluginMs = 50_000;

/** Keeps the current credential. However many requests wait, one exec plugin runs. */
export class Credentials {
  readonly #clock: Clock;
  readonly #reload: () => Promise<Target>;
  #target: Target;
  #identity: Identity;
  #current: Credential | undefined;
  #pending: Promise<Credential> | undefined;
  #readAt = -Infinity;
  #renewedAt = -Infinity;

  constructor(target: Target, reload: () => Promise<Target>, clock: Clock) {
    this.#target = target;
    this.#identity = new Identity(target);
    this.#reload = reload;
    this.#clock = clock;
  }

  get(): Credential | Promise<Credential> {
    if (this.#pending) return this.#pending;
    if (this.#current && this.#clock.now() - this.#readAt < maxAgeMs) return this.#current;
    // The old one may well be good still. If it is not, the server refuses it.
    const old = this.#current;
    return this.#share(
      this.#read().catch((error: unknown) => {
        if (!old) throw error;
        this.#readAt = this.#clock.now();
        return old;
      }),
    );
  }

  /** Says that the server refused `credential`. Returns whether `get` may now give a better one. */
  refuse(credential: Credential): boolean {
    if (this.#pending || credential !== this.#current) return true;
    if (this.#clock.now() - this.#renewedAt < minAgeMs) return false;
    this.#renewedAt = this.#clock.now();
    this.#share(this.#renew()).catch(() => undefined); // Whoever calls `get` is told.
    return true;
  }

  #share(reading: Promise<Credential>): Promise<Credential> {
    return (this.#pending = reading.finally(() => (this.#pending = undefined)));
  }

  #inTime(work: Promise<Credential>): Promise<Credential> {
    return new Promise((resolve, reject) => {
      const late = () => reject(new Error(`the exec plugin gave no answer in ${pluginMs} ms`));
      void work.then(resolve, reject).finally(this.#clock.after(pluginMs, late));
    });
  }

  async #renew(): Promise<Credential> {
    const target = await this.#reload().catch(() => this.#target);
    // One cluster's credentials must never go to another.
    if (target.server === this.#target.server) this.#target = target;
    this.#identity = new Identity(this.#target); // It has yet to hear from a plugin.
    return this.#read();
  }

  async #read(): Promise<Credential> {
    try {
      this.#current = await this.#inTime(this.#identity.read());
    } catch (cause) {
      throw new Error(`cannot get credentials for the API server: ${messageOf(cause)}`, { cause });
    }
    this.#readAt = this.#clock.now();
    return this.#current;
  }
}
