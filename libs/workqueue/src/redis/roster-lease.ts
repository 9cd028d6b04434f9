import { tryParseJson } from '#base';
import { isDnsLabel, Lease, type KubeClient } from 'coppice/kube';
import { z } from 'zod';
import { isValidName, type QueueId } from '../identity.ts';
import { annotateLease } from './annotate-lease.ts';

/** A queue that is expected to have a worker. `pausedAt` is 0 unless it is paused. */
export interface ExpectedQueue extends QueueId {
  pausedAt: number;
}

const annotation = 'coppice.dev/queues';
/** An object's annotations may have 256 KiB together. */
const mostBytes = 200_000;

const storedQueues = z.array(
  z.tuple([
    z.string().refine((it) => it === '' || isDnsLabel(it)),
    z.string().refine(isValidName),
    z.number(),
  ]),
);

/**
 * Keeps a list of queues in Kubernetes, in an annotation of a Lease that nobody campaigns for, as
 * `PauseLease` does. Each method rejects with the client's error.
 */
export class RosterLease {
  readonly #client: KubeClient;
  readonly #name: { namespace: string; name: string };

  constructor(client: KubeClient, namespace: string) {
    this.#client = client;
    this.#name = { namespace, name: 'coppice-queue-roster' };
  }

  /** A list that is missing or damaged is an empty one. */
  async read(signal: AbortSignal): Promise<ExpectedQueue[]> {
    const lease = await this.#client.find(Lease, this.#name, { signal });
    const stored = tryParseJson(storedQueues, lease?.metadata.annotations?.[annotation]) ?? [];
    return stored.map(([namespace, name, pausedAt]) => ({
      name,
      namespace: namespace || undefined,
      pausedAt,
    }));
  }

  /** Takes only as many queues as `thatFit` gives. */
  async write(queues: ExpectedQueue[], signal: AbortSignal): Promise<void> {
    const stored = await this.#client.find(Lease, this.#name, { signal });
    const annotations = { [annotation]: JSON.stringify(queues.map(pack)) };
    await annotateLease(this.#client, this.#name, { stored, annotations, signal });
  }
}

const pack = ({ namespace = '', name, pausedAt }: ExpectedQueue) => [namespace, name, pausedAt];

/**
 * The queues that one Lease has room for, in a fixed order. Namespaces take turns, so that one with
 * very many queues crowds out no other's.
 */
export function thatFit(queues: Iterable<ExpectedQueue>): ExpectedQueue[] {
  const sortKey = ({ namespace = '', name }: QueueId) => `${namespace} ${name}`;
  const sorted = [...queues].sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1));
  let bytes = 0;
  return [...Map.groupBy(sorted, ({ namespace }) => namespace).values()]
    .flatMap((own) => own.map((queue, turn) => ({ queue, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ queue }) => queue)
    .filter((queue) => (bytes += JSON.stringify(pack(queue)).length + 1) <= mostBytes);
}
