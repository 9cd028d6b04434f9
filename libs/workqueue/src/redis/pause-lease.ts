import { createHash } from 'node:crypto';
import { Lease, type KubeClient } from 'coppice/kube';
import { annotateLease } from './annotate-lease.ts';
import type { PauseDecision } from './protocol.ts';

const annotations = {
  queue: 'coppice.dev/queue',
  paused: 'coppice.dev/paused',
  decidedAt: 'coppice.dev/decided-at',
};

/**
 * Keeps the last pause or resume of a queue in Kubernetes, in the annotations of a Lease that nobody
 * campaigns for. A Lease is the one kind that every operator may already get, create and update in
 * its own namespace. Each method rejects with the client's error.
 */
export class PauseLease {
  readonly #client: KubeClient;
  readonly #queue: string;
  readonly #name: { namespace: string; name: string };

  constructor(client: KubeClient, namespace: string, queue: string) {
    // A queue's name can have characters that an object's cannot, so a digest keeps them apart.
    const readable = queue.toLowerCase().replace(/[^a-z\d]+/g, '-');
    const digest = createHash('sha256').update(queue).digest('hex').slice(0, 10);
    this.#client = client;
    this.#queue = queue;
    this.#name = { namespace, name: `coppice-pause-${readable}-${digest}` };
  }

  /** Gives nothing if the queue has never been paused. */
  async read(signal?: AbortSignal): Promise<PauseDecision | undefined> {
    return decisionOf(await this.#client.find(Lease, this.#name, { signal }));
  }

  /** Stores `decision`, unless the Lease has a later one. Rejects if another writer comes between. */
  async write(decision: PauseDecision, signal?: AbortSignal): Promise<void> {
    const stored = await this.#client.find(Lease, this.#name, { signal });
    if ((decisionOf(stored)?.at ?? 0) >= decision.at) return;
    await annotateLease(this.#client, this.#name, {
      stored,
      annotations: {
        [annotations.queue]: this.#queue,
        [annotations.paused]: String(decision.paused),
        [annotations.decidedAt]: new Date(decision.at).toISOString(),
      },
      signal,
    });
  }
}

function decisionOf(lease: Lease | undefined): PauseDecision | undefined {
  const values = lease?.metadata.annotations ?? {};
  const at = Date.parse(values[annotations.decidedAt] ?? '');
  return at > 0 ? { paused: values[annotations.paused] === 'true', at } : undefined;
}
