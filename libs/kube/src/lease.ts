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
      /** How long the others wait from then, at least. */
      durationMs: number;
      /** The Lease's resource version after the write. */
      version: number;
    }
  | {
      acquired: false;
      /** How long until the other holder's Lease expires, if it is not renewed. */
      freeInMs: number;
    };

/** A Lease lasts for this many writes: its own, the next renewal's, and as long again to spare. */
const writesPerLease = 4;
/** Slow writes lengthen a Lease up to this. */
const longestMs = 60_000;
/** How much of a slow write is still remembered after each faster one. */
const latencyDecay = 0.9;

/** A Lease's times must have six fractional digits. */
const microTime = () => new Date().toISOString().replace('Z', '000Z');

/**
 * One candidate's reads and writes of a Lease. Expiry is measured on the local clock, from when a
 * version was first seen, so clock skew between replicas does not matter. While writes are slow, it
 * asks for a longer Lease, so that each renewal can arrive in time.
 */
export class LeaseLock {
  readonly #identity = `${hostname()}_${randomUUID()}`;
  readonly #client: KubeClient;
  readonly #name: ObjectName;
  readonly #shortestMs: number;
  readonly #clock: Clock;
  /** The Lease as we last wrote it, while it may still be ours. */
  #lastWritten: Lease | undefined;
  /** The last version that another holder wrote, and when it expires by the local clock. */
  #otherHolder = { version: '', until: -Infinity };
  /** How long recent writes have taken. */
  #latencyMs = 0;
  /** When the last confirmed write expires. */
  #heldUntil = -Infinity;

  constructor(client: KubeClient, name: ObjectName, durationMs: number, clock: Clock) {
    this.#client = client;
    this.#name = name;
    this.#shortestMs = durationMs;
    this.#clock = clock;
  }

  /** How long a Lease must last, at the present speed of writes. */
  get durationMs(): number {
    return Math.max(this.#shortestMs, Math.min(this.#latencyMs * writesPerLease, longestMs));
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
    // If the answer is lost, the holder goes by the write before, so this one must not end sooner.
    const durationMs = Math.max(this.durationMs, this.#heldUntil - at);
    const next = this.#renewed(lease, durationMs);
    try {
      this.#lastWritten = await (lease
        ? this.#client.update(next, { signal })
        : this.#client.create(next, { signal }));
      this.#latencyMs = Math.max(this.#clock.now() - at, this.#latencyMs * latencyDecay);
      this.#heldUntil = at + durationMs;
      const version = Number(this.#lastWritten.metadata.resourceVersion);
      return { acquired: true, at, durationMs, version };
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
   * that, and nor does a restore of etcd that makes it ours again.
   */
  #observe(lease: Lease | undefined): number {
    const now = this.#clock.now();
    const { holderIdentity, leaseDurationSeconds = 0, renewTime = '' } = lease?.spec ?? {};
    if (lease && !holderIdentity) this.#otherHolder = { version: '', until: -Infinity };
    if (!holderIdentity || holderIdentity === this.#identity) return this.#otherHolder.until - now;
    // After a restore of etcd, a resource version can come a second time.
    const version = `${lease?.metadata.resourceVersion ?? ''} ${renewTime}`;
    if (version !== this.#otherHolder.version) {
      this.#otherHolder = { version, until: now + leaseDurationSeconds * 1000 };
    }
    return this.#otherHolder.until - now;
  }

  #renewed(lease: Lease | undefined, durationMs: number): Lease {
    const spec = lease?.spec ?? {};
    const kept = spec.holderIdentity === this.#identity;
    const renewTime = microTime();
    return {
      ...(lease ?? { apiVersion: Lease.apiVersion, kind: Lease.kind, metadata: this.#name }),
      spec: {
        holderIdentity: this.#identity,
        leaseDurationSeconds: Math.ceil(durationMs / 1000),
        acquireTime: kept ? spec.acquireTime : renewTime,
        renewTime,
        leaseTransitions: (spec.leaseTransitions ?? -1) + (kept ? 0 : 1),
      },
    };
  }
}
