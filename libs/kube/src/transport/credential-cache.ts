import type { Clock } from '#base';
import { messageOf } from '../errors.ts';
import { CredentialReader, type Credential } from './credential-reader.ts';
import { hasTerminal } from './exec-plugin.ts';
import type { ResolvedKubeconfig } from './kubeconfig.ts';

/** Token and certificate files are read again this often, as client-go does. */
const maxAgeMs = 60_000;
/**
 * A rejected credential is renewed at most this often, so that a revoked user's requests do not
 * each run the exec plugin.
 */
const minAgeMs = 1_000;
/**
 * An exec plugin that hangs is abandoned after this long, so that a later request can start
 * another.
 */
const pluginTimeoutMs = 50_000;
/** The same at a terminal, where a person may be signing in. */
const signInTimeoutMs = 15 * 60_000;

/** Caches the current credential. Requests that need a new one at the same time share one read. */
export class CredentialCache {
  /** Whether a read may wait for a person, which should not count against a request's time. */
  readonly mayPrompt: boolean;
  readonly #clock: Clock;
  readonly #reload: () => Promise<ResolvedKubeconfig>;
  #config: ResolvedKubeconfig;
  #reader: CredentialReader;
  #current: Credential | undefined;
  #pending: Promise<Credential> | undefined;
  #readAt = -Infinity;
  #renewedAt = -Infinity;

  constructor(config: ResolvedKubeconfig, reload: () => Promise<ResolvedKubeconfig>, clock: Clock) {
    this.#config = config;
    this.#reader = new CredentialReader(config);
    this.#reload = reload;
    this.#clock = clock;
    this.mayPrompt = Boolean(config.user.exec) && hasTerminal();
  }

  get(): Credential | Promise<Credential> {
    if (this.#pending) return this.#pending;
    if (this.#current && this.#clock.now() - this.#readAt < maxAgeMs) return this.#current;
    // If the read fails, go on with the old credential: it may still be valid.
    const old = this.#current;
    return this.#setPending(
      this.#read().catch((error: unknown) => {
        if (!old) throw error;
        this.#readAt = this.#clock.now();
        return old;
      }),
    );
  }

  /** Call this after a 401. Returns whether `get` may now give a different credential. */
  reportRejected(credential: Credential): boolean {
    if (this.#pending || credential !== this.#current) return true;
    if (this.#clock.now() - this.#renewedAt < minAgeMs) return false;
    this.#renewedAt = this.#clock.now();
    this.#setPending(this.#renew()).catch(() => undefined); // Callers of `get` see the error.
    return true;
  }

  #setPending(reading: Promise<Credential>): Promise<Credential> {
    return (this.#pending = reading.finally(() => (this.#pending = undefined)));
  }

  #readInTime(): Promise<Credential> {
    const timeoutMs = this.mayPrompt ? signInTimeoutMs : pluginTimeoutMs;
    const stop = new AbortController();
    return new Promise((resolve, reject) => {
      const cancelTimer = this.#clock.after(timeoutMs, () => {
        reject(new Error(`the exec plugin gave no answer in ${timeoutMs} ms`));
        stop.abort();
      });
      void this.#reader.read(stop.signal).then(resolve, reject).finally(cancelTimer);
    });
  }

  async #renew(): Promise<Credential> {
    const config = await this.#reload().catch(() => this.#config);
    // One cluster's credentials must never go to another.
    if (config.server === this.#config.server) this.#config = config;
    this.#reader = new CredentialReader(this.#config); // Drops the exec plugin's cached answer.
    return this.#read();
  }

  async #read(): Promise<Credential> {
    try {
      this.#current = await this.#readInTime();
    } catch (cause) {
      throw new Error(`cannot get credentials for the API server: ${messageOf(cause)}`, { cause });
    }
    this.#readAt = this.#clock.now();
    return this.#current;
  }
}
