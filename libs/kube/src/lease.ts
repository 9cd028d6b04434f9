import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Clock } from '#base';
import { Lease } from './builtin.ts';
import type { KubeClient } from './client.ts';
import { AlreadyExistsError, ConflictError } from './errors.ts';
import type { ObjectName } from './object.ts';

/** What came of one try at the Lease. */
export type Claim =
  | { held: true; /** When the write was sent, by the local clock. */ at: number; version: number }
  | {
      held: false;
      /** How long the holder's claim stands if it is not renewed. */ freeInMs: number;
    };

/** A Lease's times must have six fractional digits. */
const microTime = () => new Date().toISOString().replace('Z', '000Z');

/** One candidate's reads and writes of a Lease. It trusts no clock but its own. */
export class LeaseLock {
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #client: KubeClient;
  readonly #name: ObjectName;
  readonly #durationMs: number;
  readonly #clock: Clock;
  /** The Lease as we last wrote it, while it may still be ours. */
  #ours: Lease | undefined;
  /** The last claim that we saw of another's, and when it runs out. */
  #theirs = { version: '', until: -Infinity };

  constructor(client: KubeClient, name: ObjectName, durationMs: number, clock: Clock) {
    this.#client = client;
    this.#name = name;
    this.#durationMs = durationMs;
    this.#clock = clock;
  }

  /** Takes or renews the Lease, if it is ours, free or run out. */
  async claim(signal: AbortSignal): Promise<Claim> {
    const known = this.#ours;
    this.#ours = undefined;
    const lease = known ?? (await this.#client.find(Lease, this.#name, { signal }));
    const freeInMs = this.#observe(lease);
    if (freeInMs > 0) return { held: false, freeInMs };
    const at = this.#clock.now();
    const next = this.#renewed(lease);
    try {
      this.#ours = await (lease
        ? this.#client.update(next, { signal })
        : this.#client.create(next, { signal }));
      return { held: true, at, version: Number(this.#ours.metadata.resourceVersion) };
    } catch (error) {
      if (!(error instanceof ConflictError || error instanceof AlreadyExistsError)) throw error;
      return known ? this.claim(signal) : { held: false, freeInMs: 0 };
    }
  }

  /** Frees the Lease if it is ours, so that the next holder need not wait for it to run out. */
  async release(signal: AbortSignal): Promise<void> {
    this.#ours = undefined;
    const lease = await this.#client.find(Lease, this.#name, { signal });
    if (lease?.spec?.holderIdentity !== this.#identity) return;
    await this.#client.update(
      { ...lease, spec: { ...lease.spec, holderIdentity: '' } },
      { signal },
    );
  }

  /** Returns how long another's claim still stands. Deleting the Lease does not cut that short. */
  #observe(lease: Lease | undefined): number {
    const now = this.#clock.now();
    const { holderIdentity, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    if (lease && (!holderIdentity || holderIdentity === this.#identity)) return 0;
    const version = lease?.metadata.resourceVersion;
    if (version !== undefined && version !== this.#theirs.version) {
      this.#theirs = { version, until: now + leaseDurationSeconds * 1000 };
    }
    return this.#theirs.until - now;
  }

  #renewed(lease: Lease | undefined): Lease {
    const spec = lease?.spec ?? {};
    const kept = spec.holderIdentity === this.#identity;
    const renewTime = microTime();
    return {
      ...(lease ?? { apiVersion: Lease.apiVersion, kind: Lease.kind, metadata: this.#name }),
      spec: {
        holderIdentity: this.#identity,
        leaseDurationSeconds: Math.ceil(this.#durationMs / 1000),
        acquireTime: kept ? spec.acquireTime : renewTime,
        renewTime,
        leaseTransitions: (spec.leaseTransitions ?? -1) + (kept ? 0 : 1),
      },
    };
  }
}
