import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Clock } from '#base';
import { Lease } from './builtin.ts';
import type { KubeClient } from './client.ts';
import { AlreadyExistsError, ConflictError } from './errors.ts';
import type { ObjectName } from './object.ts';

/** The result of one attempt to acquire or renew the Lease. */
export type AcquireResult =
  | {
      acquired: true;
      /** When the write was sent, by the local clock. */
      at: number;
      /** The Lease's resource version after the write. */
      version: number;
    }
  | {
      acquired: false;
      /** How long until the other holder's Lease expires, if it is not renewed. */
      freeInMs: number;
    };

/** A Lease's times must have six fractional digits. */
const microTime = () => new Date().toISOString().replace('Z', '000Z');

/**
 * One candidate's reads and writes of a Lease. Expiry is measured on the local clock, from when a
 * version was first seen, so clock skew between replicas does not matter.
 */
export class LeaseLock {
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #client: KubeClient;
  readonly #name: ObjectName;
  readonly #durationMs: number;
  readonly #clock: Clock;
  /** The Lease as we last wrote it, while it may still be ours. */
  #lastWritten: Lease | undefined;
  /** The last version that another holder wrote, and when it expires by the local clock. */
  #otherHolder = { version: '', until: -Infinity };

  constructor(client: KubeClient, name: ObjectName, durationMs: number, clock: Clock) {
    this.#client = client;
    this.#name = name;
    this.#durationMs = durationMs;
    this.#clock = clock;
  }

  /**
   * Acquires or renews the Lease if it is ours, free or expired. Rejects if the API server fails.
   */
  async tryAcquire(signal: AbortSignal): Promise<AcquireResult> {
    const known = this.#lastWritten;
    this.#lastWritten = undefined;
    const lease = known ?? (await this.#client.find(Lease, this.#name, { signal }));
    const freeInMs = this.#observe(lease);
    if (freeInMs > 0) return { acquired: false, freeInMs };
    const at = this.#clock.now();
    const next = this.#renewed(lease);
    try {
      this.#lastWritten = await (lease
        ? this.#client.update(next, { signal })
        : this.#client.create(next, { signal }));
      return { acquired: true, at, version: Number(this.#lastWritten.metadata.resourceVersion) };
    } catch (error) {
      if (!(error instanceof ConflictError || error instanceof AlreadyExistsError)) throw error;
      return known ? this.tryAcquire(signal) : { acquired: false, freeInMs: 0 };
    }
  }

  /** Frees the Lease if it is ours, so that the next holder need not wait for it to expire. */
  async release(signal: AbortSignal): Promise<void> {
    this.#lastWritten = undefined;
    const lease = await this.#client.find(Lease, this.#name, { signal });
    if (lease?.spec?.holderIdentity !== this.#identity) return;
    await this.#client.update(
      { ...lease, spec: { ...lease.spec, holderIdentity: '' } },
      { signal },
    );
  }

  /**
   * Returns how long until another holder's Lease expires. Deleting the Lease does not shorten
   * that.
   */
  #observe(lease: Lease | undefined): number {
    const now = this.#clock.now();
    const { holderIdentity, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    if (lease && (!holderIdentity || holderIdentity === this.#identity)) return 0;
    const version = lease?.metadata.resourceVersion;
    if (version !== undefined && version !== this.#otherHolder.version) {
      this.#otherHolder = { version, until: now + leaseDurationSeconds * 1000 };
    }
    return this.#otherHolder.until - now;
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
