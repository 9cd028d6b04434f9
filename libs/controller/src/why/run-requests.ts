import type { Cache } from 'coppice/cache';
import { ApiError, type ApiRequest, type KubeObject } from 'coppice/kube';
import type { RecordedWrite, Run } from 'coppice/workqueue';
import { fingerprintOf } from './fingerprint.ts';

/** A write that changed an object, as far as the cache can tell. A delete has no version. */
export interface ObjectWrite extends RecordedWrite {
  apiVersion: string;
  generation?: number;
  /** The uids of the object's owners. */
  owners?: string[];
  /** What the write left in the object. Only a write to an object that queued the run has one. */
  fingerprint?: string;
}

/** A run that writes more than this is judged by its latest writes. */
const writesKept = 64;

/** Follows one run's requests: it passes the writes to the history, and remembers what was refused. */
export class RunRequests {
  readonly writes: ObjectWrite[] = [];
  readonly #run: Run;
  readonly #cache: Cache;
  #refused: WeakMap<ApiError, ApiRequest> | undefined;

  constructor(run: Run, cache: Cache) {
    this.#run = run;
    this.#cache = cache;
  }

  follow(request: ApiRequest, answer: Promise<unknown>): void {
    const isWrite = request.method !== 'GET' && !request.dryRun;
    const before = isWrite ? this.#cachedVersion(request) : undefined;
    answer.then(
      (result) => isWrite && this.#noteWrite(request, result as Partial<KubeObject>, before),
      (error: unknown) => {
        if (error instanceof ApiError) (this.#refused ??= new WeakMap()).set(error, request);
      },
    );
  }

  /** The request that the server answered with `error`, if this run made it. */
  requestBehind(error: ApiError): ApiRequest | undefined {
    return this.#refused?.get(error);
  }

  #noteWrite(request: ApiRequest, result: Partial<KubeObject>, before: string | undefined): void {
    const { verb, path, resource, namespace, subresource } = request;
    if (!resource) {
      this.#run.recordWrite({ verb, kind: 'path', name: path });
      return;
    }
    const metadata = verb === 'delete' ? undefined : result.metadata;
    const version = metadata?.resourceVersion;
    // The server stores nothing for a write that changes nothing, as most applies do.
    if (version !== undefined && version === before) return;
    const { apiVersion, kind } = resource;
    const name = request.name ?? metadata?.name;
    const write = { verb, kind, namespace, name, subresource, version };
    this.#run.recordWrite(write);
    const isCause = this.#run.causes.some(
      (it) => it.type === 'event' && it.kind === kind && it.name === name,
    );
    this.writes.push({
      ...write,
      apiVersion,
      generation: metadata?.generation,
      owners: metadata?.ownerReferences?.map(({ uid }) => uid),
      fingerprint: metadata && isCause ? fingerprintOf(result, subresource) : undefined,
    });
    if (this.writes.length > writesKept) this.writes.shift();
  }

  #cachedVersion({ resource, namespace, name }: ApiRequest): string | undefined {
    if (!resource || !name) return undefined;
    const reader = this.#cache.readerFor(resource, { namespace, metadataOnly: true });
    try {
      return reader?.get({ namespace, name })?.metadata.resourceVersion;
    } catch {
      return undefined; // The cache cannot read that namespace.
    }
  }
}
