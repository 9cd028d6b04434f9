import type { LiveSettings, Runtime } from 'coppice/controller';
import { ConflictError } from 'coppice/kube';
import { copyOf } from 'coppice/tenancy';
import { LRUCache } from 'lru-cache';
import { saltOf, withRecord, type WantedCopy } from '../plan/sent-record.ts';
import type { SourceObject, SummarySettings } from '../plan/summary.ts';

/** As JSON. It holds all that one tenant may hand down by default. */
const maxBytes = 24 * 1024 * 1024;

/** What the copies of the most recently used sources should hold. The rest is read when needed. */
export class SourceBodies {
  readonly #bodies: LRUCache<string, WantedCopy, SourceObject>;

  constructor({ client, signal }: Runtime, settings: LiveSettings<SummarySettings>) {
    this.#bodies = new LRUCache({
      maxSize: maxBytes,
      ignoreFetchAbort: true,
      async fetchMethod(_key, _stale, { context: source, options }) {
        const stored = await client.get(source, source.metadata, { signal });
        const wanted = withRecord(copyOf(stored, settings.current), saltOf(stored));
        if (wanted.record.digest !== source.source.digest) {
          const message = 'the source has changed since it was last seen';
          throw new ConflictError(`copy a ${source.kind}`, { code: 409, message });
        }
        options.size = source.source.bytes + 1024;
        return wanted;
      },
    });
  }

  /** Rejects with `ConflictError` or `NotFoundError` if the watch of the source is behind. */
  get(source: SourceObject): Promise<WantedCopy> {
    const key = `${source.metadata.namespace ?? ''}/${source.source.digest}`;
    return this.#bodies.forceFetch(key, { context: source });
  }

  clear(): void {
    this.#bodies.clear();
  }
}
