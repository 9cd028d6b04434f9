import { Listeners } from '#base';
import type { KubeClient } from 'coppice/kube';
import type { Counter, Logger, Telemetry } from 'coppice/telemetry';

/** A client and its views share one `discovery`, so that stands for their connection. */
const byConnection = new WeakMap<KubeClient['discovery'], Set<Restores>>();

/** One cache's part in a restore of etcd. What one cache finds, every cache on its connection is told. */
export class Restores implements Disposable {
  readonly listeners: Listeners;
  readonly #peers: Set<Restores>;
  readonly #restartStreams: () => void;
  readonly #log: Logger;
  readonly #counter: Counter<never>;

  constructor(client: KubeClient, { log, metrics }: Telemetry, restartStreams: () => void) {
    this.listeners = new Listeners(log);
    this.#peers = (byConnection.get(client.discovery) ?? new Set<Restores>()).add(this);
    byConnection.set(client.discovery, this.#peers);
    this.#restartStreams = restartStreams;
    this.#log = log;
    this.#counter = metrics.counter({
      name: 'coppice_cache_restores_total',
      help: 'Times that resource versions went backwards, as when etcd is restored.',
    });
  }

  /** Logs it once, counts it once in each registry, and restarts every stream before any listener runs. */
  report(kind: string, evidence: string): void {
    this.#log.warn(
      { kind, evidence },
      'resource versions went backwards, as when etcd is restored; listing everything again',
    );
    const peers = [...this.#peers];
    for (const counter of new Set(peers.map((peer) => peer.#counter))) counter.inc({});
    for (const peer of peers) peer.#restartStreams();
    for (const peer of peers) peer.listeners.emit();
  }

  [Symbol.dispose](): void {
    this.#peers.delete(this);
  }
}
