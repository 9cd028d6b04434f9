import { randomUUID } from 'node:crypto';
import type { KubeObject } from 'coppice/kube';
import { LRUCache } from 'lru-cache';
import type { Limits } from '../limits.ts';
import type { Encoder } from '../plan/encoder.ts';
import { Refusal } from '../plan/refusal.ts';

/** The whole answer to a list, at one moment. */
export interface Snapshot {
  readonly objects: readonly KubeObject[];
  readonly version: string;
  readonly encoder: Encoder;
  /** The namespaces of the scope that are missing, or may be stale. */
  readonly unreadable: readonly string[];
  /** Whether it has objects that were read for this call alone. They may not outlast it, so it has no pages. */
  readonly isFromServer: boolean;
}

/** Keeps a list's snapshot between its pages, so that they are of one moment. */
export class PagedLists {
  readonly #snapshots: LRUCache<string, { path: string; snapshot: Snapshot }>;

  constructor({ pagedLists, pagedListMs }: Limits) {
    this.#snapshots = new LRUCache({ max: pagedLists, ttl: pagedListMs, ttlAutopurge: true });
  }

  /** Gives the `continue` token for what remains of a list of `path`. */
  add(path: string, snapshot: Snapshot): string {
    const token = randomUUID();
    this.#snapshots.set(token, { path, snapshot });
    return token;
  }

  /** Throws a `Refusal` for a token that has expired or been used, or is not of a list of `path`. */
  take(path: string, token: string): Snapshot {
    const found = this.#snapshots.get(token);
    this.#snapshots.delete(token);
    if (found?.path === path) return found.snapshot;
    throw new Refusal(
      'expired',
      'the continue token is unknown or has expired; list again without it',
    );
  }
}
