import { isDeepStrictEqual } from 'node:util';
import { backoffMs, sleep } from '#base';
import { versionReaches } from 'coppice/cache';
import {
  ExpiredError,
  ForbiddenError,
  Namespace,
  NotFoundError,
  type KubeClient,
} from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import { HierarchyConfiguration } from '../hnc/index.ts';
import { labelledAncestorsOf } from '../tree/index.ts';
import type { Sighting } from './plan.ts';

/** How long a namespace that answers only 403 keeps its place. Such an answer is all that a deleted one gives. */
export const lostAfterMs = 10 * 60_000;

/** Where the watch is not to be had, a read this often still catches a deletion before the 403s. */
const pollMs = 3_000;

export interface TrackerParts {
  client: KubeClient;
  telemetry: Telemetry;
  onChange: () => void;
}

/**
 * Follows one Namespace with rights inside it alone, which allow no list. An open watch outlives
 * those rights, and so is the only way to see the end of a deletion.
 */
export class NamespaceTracker {
  seen: Omit<Sighting, 'hierarchy'> = {};
  /** When the present run of 403s began. */
  #forbiddenSince: number | undefined;
  readonly #name: string;
  readonly #parts: TrackerParts;
  readonly #stop = new AbortController();
  readonly #client: KubeClient;
  /** Where the next watch starts, if a watch has told us. */
  #bookmark: string | undefined;

  constructor(name: string, parts: TrackerParts) {
    this.#name = name;
    this.#parts = parts;
    this.#client = parts.client.with({ signal: this.#stop.signal });
    void this.#run();
  }

  stop(): void {
    this.#stop.abort();
  }

  async #run(): Promise<void> {
    const { clock } = this.#parts.telemetry;
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted;) {
      const startedAt = clock.now();
      try {
        const namespace = await this.#client.get(Namespace, { name: this.#name });
        failures = 0;
        this.#forbiddenSince = undefined;
        this.#see(namespace);
        await this.#watch(namespace).catch((err: unknown) => {
          this.#parts.telemetry.log.debug({ err, namespace: this.#name }, 'polling a Namespace');
        });
        await sleep(clock, startedAt + pollMs - clock.now(), signal);
      } catch (error) {
        this.#fail(error, ++failures);
        await sleep(clock, backoffMs(failures, { baseMs: 10, maxMs: 15_000 }), signal);
      }
    }
  }

  async #watch(namespace: Namespace): Promise<void> {
    // From the later of the two, or old events would be replayed over what was just read.
    const [read, bookmark] = [namespace.metadata.resourceVersion ?? '', this.#bookmark ?? ''];
    try {
      await this.#watchFrom(versionReaches(bookmark, read) ? bookmark : read);
    } catch (error) {
      if (!(error instanceof ExpiredError)) throw error;
      // An old Namespace's own version is too old to watch from, so borrow a list's.
      const list = await this.#client.list(HierarchyConfiguration, { namespace: this.#name });
      this.#see(await this.#client.get(Namespace, { name: this.#name }));
      await this.#watchFrom(list.resourceVersion);
    }
  }

  async #watchFrom(resourceVersion: string): Promise<void> {
    this.#bookmark = undefined;
    for await (const event of this.#client.watch(Namespace, {
      name: this.#name,
      resourceVersion,
    })) {
      this.#bookmark = event.object.metadata.resourceVersion;
      if (event.type === 'DELETED') this.#report({ gone: true });
      else if (event.type !== 'BOOKMARK') this.#see(event.object);
    }
  }

  #see(namespace: Namespace): void {
    const { uid, deletionTimestamp } = namespace.metadata;
    const ancestors = labelledAncestorsOf(namespace);
    this.#report({ namespace: { uid, ancestors, terminating: deletionTimestamp !== undefined } });
  }

  #fail(err: unknown, failures: number): void {
    const { clock, log } = this.#parts.telemetry;
    if (this.#stop.signal.aborted) return;
    if (err instanceof NotFoundError) this.#report({ gone: true });
    if (failures === 10 && !this.seen.gone) {
      log.warn({ err, namespace: this.#name }, 'cannot read a Namespace of the tree; still trying');
    }
    if (!(err instanceof ForbiddenError)) return;
    this.#forbiddenSince ??= clock.now();
    this.#report({
      ...this.seen,
      refused: true,
      lost: clock.now() - this.#forbiddenSince >= lostAfterMs,
    });
  }

  #report(seen: Omit<Sighting, 'hierarchy'>): void {
    if (isDeepStrictEqual(seen, this.seen)) return;
    this.seen = seen;
    this.#parts.onChange();
  }
}
