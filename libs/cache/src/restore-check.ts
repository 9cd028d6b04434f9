import { basePath, nameSelector, type Clock } from '#base';
import {
  ApiError,
  ForbiddenError,
  keyOf,
  type KubeClient,
  type KubeObject,
  type Resource,
  type SelectOptions,
} from 'coppice/kube';
import { countSuspensions } from './suspensions.ts';
import { versionPrecedes, versionReaches } from './version.ts';

/** Watches that the server ends in good order share one check for this long. */
const recheckMs = 10_000;
/** The most namespaces that are tried at once, while each so far has been forbidden. */
const mostAtOnce = 32;
/** A check's first time limit, lest a dead pooled connection hold up every stream. Then it doubles. */
const firstTimeoutMs = 4_000;
const longestTimeoutMs = 128_000;

interface WaitingStream {
  namespace: string | undefined;
  /** How often the server had been away when it began to wait. No check from before then will do. */
  invalidations: number;
  resolve: () => void;
  reject: (error: unknown) => void;
}

interface RestoreCheckOptions<T> {
  client: KubeClient;
  clock: Clock;
  select: SelectOptions;
  /** Whether an object from the server has the content of one that was kept. */
  matches: (found: T, kept: T) => boolean;
  /** Aborts when the kind is no longer watched. */
  signal: AbortSignal;
  onRestore: (evidence: string) => void;
}

/**
 * Finds out, for all streams of one kind at once, whether etcd has been restored. A watch cannot: the
 * server accepts one from a version that it has not reached, and sends nothing until it has.
 *
 * It goes by lists that name no version. Those reflect etcd as it is when they are made, so an API
 * server whose watch cache lags is not taken for a restore.
 */
export class RestoreCheck<T extends KubeObject> {
  /** The highest version that any stream has reached. */
  highest = '';
  readonly #options: RestoreCheckOptions<T>;
  /** The newest write that any stream has seen. */
  #newest: T | undefined;
  #checkedAt = -Infinity;
  #invalidations = 0;
  #resets = 0;
  #mismatches = 0;
  #timeoutMs = firstTimeoutMs;
  readonly #waiting = new Set<WaitingStream>();
  #isChecking = false;

  constructor(options: RestoreCheckOptions<T>) {
    this.#options = options;
  }

  /**
   * How often a version has turned out to have other content, as it also does after a new default, or
   * the process was suspended. Neither proves a restore, but a stream that has not listed since must
   * not resume.
   */
  get doubts(): number {
    return this.#mismatches + countSuspensions();
  }

  sawVersion(version: string): void {
    if (this.highest === '' || versionPrecedes(this.highest, version)) this.highest = version;
  }

  sawWrite(object: T): void {
    const newest = this.#newest?.metadata.resourceVersion ?? '0';
    // The same version comes again with a relist, and that copy is the one to compare with.
    if (versionReaches(object.metadata.resourceVersion ?? '', newest)) this.#newest = object;
  }

  /** Call it when the server could not be reached, so that no earlier check is relied on. */
  invalidate(): void {
    this.#checkedAt = -Infinity;
    this.#invalidations++;
  }

  /** Forgets what was seen before a restore. */
  reset(): void {
    this.highest = '';
    this.#newest = undefined;
    this.#resets++;
  }

  /**
   * Call it before the stream of `namespace` resumes. It makes two small requests, or shares those
   * of another stream, and calls `onRestore` if they show one. Rejects if the server cannot be asked,
   * and with `ForbiddenError` only if it refuses this very namespace.
   */
  beforeResume(resource: Resource, namespace: string | undefined): Promise<void> {
    if (this.#options.clock.now() - this.#checkedAt < recheckMs) return Promise.resolve();
    return new Promise((resolve, reject) => {
      this.#waiting.add({ namespace, invalidations: this.#invalidations, resolve, reject });
      if (!this.#isChecking) void this.#checkForWaiting(resource);
    });
  }

  /** The server's present version of a kind. */
  async currentVersion(
    resource: Resource,
    namespace: string | undefined,
    signal = this.#options.signal,
  ): Promise<string> {
    const { client, select } = this.#options;
    const options = { ...select, namespace, metadataOnly: true, limit: 1, signal };
    return (await client.list(resource, options)).resourceVersion;
  }

  /** One namespace's 403 says nothing of another, so more and more are tried until one gets an answer. */
  async #checkForWaiting(resource: Resource): Promise<void> {
    const waiting = this.#waiting;
    this.#isChecking = true;
    for (let width = 1; waiting.size > 0;) {
      const invalidations = this.#invalidations;
      let failure: { error: unknown } | undefined;
      const attempt = async (stream: WaitingStream) => {
        try {
          await this.#check(resource, stream.namespace);
          return true;
        } catch (error) {
          if (!(error instanceof ForbiddenError)) failure = { error };
          else if (waiting.delete(stream)) stream.reject(error);
          return false;
        }
      };
      const passed = await Promise.all(waiting.values().take(width).map(attempt));
      if (passed.includes(true)) this.#admit(invalidations);
      else if (failure) {
        for (const { reject } of waiting) reject(failure.error);
        waiting.clear();
      } else width = Math.min(width * 2, mostAtOnce);
    }
    this.#isChecking = false;
  }

  /** Lets streams resume on a check that began after so many `invalidations`. */
  #admit(invalidations: number): void {
    if (invalidations === this.#invalidations) this.#checkedAt = this.#options.clock.now();
    for (const stream of this.#waiting) {
      if (stream.invalidations > invalidations) return;
      this.#waiting.delete(stream);
      stream.resolve();
    }
  }

  async #check(resource: Resource, namespace: string | undefined): Promise<void> {
    const [highest, newest, resets] = [this.highest, this.#newest, this.#resets];
    const timeoutMs = this.#timeoutMs;
    const timeout = AbortSignal.timeout(timeoutMs);
    const signal = AbortSignal.any([this.#options.signal, timeout]);
    try {
      const current = await this.currentVersion(resource, namespace, signal);
      const evidence = versionPrecedes(current, highest)
        ? `the server is at version ${current}, and was at ${highest}`
        : newest && (await this.#findUndone(resource, newest, signal));
      this.#timeoutMs = firstTimeoutMs;
      // Another stream may have found the same restore in the meantime.
      if (evidence && resets === this.#resets) this.#options.onRestore(evidence);
    } catch (error) {
      // Checks that time out together count once.
      if (timeout.aborted) this.#timeoutMs = Math.min(timeoutMs * 2, longestTimeoutMs);
      throw error;
    }
  }

  /**
   * A restored etcd may have passed the old versions again. But asked for the exact version of a write
   * that the restore undid, it does not have that write.
   */
  async #findUndone(
    resource: Resource,
    written: T,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const { uid, resourceVersion = '' } = written.metadata;
    const items = await this.#listAsOf(resource, written.metadata, signal);
    if (!items) return undefined;
    const [found] = items;
    if (!found || found.metadata.uid !== uid || found.metadata.resourceVersion !== resourceVersion)
      return `the write of ${keyOf(written.metadata)} at version ${resourceVersion} has been undone`;
    const { apiVersion, kind } = resource;
    if (!this.#options.matches({ ...found, apiVersion, kind }, written)) this.#mismatches++;
    return undefined;
  }

  /** What had this name at this version: one object or none. Gives nothing if the server cannot say. */
  async #listAsOf(
    resource: Resource,
    { namespace, name, resourceVersion }: T['metadata'],
    signal: AbortSignal,
  ): Promise<T[] | undefined> {
    const { client, select } = this.#options;
    const scope = namespace === undefined ? '' : `/namespaces/${namespace}`;
    const accept = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
    try {
      const list = (await client.request({
        path: `${basePath(resource)}${scope}/${resource.resource}`,
        query: {
          fieldSelector: nameSelector(name),
          resourceVersion,
          resourceVersionMatch: 'Exact',
        },
        headers: select.metadataOnly ? { accept } : undefined,
        signal,
      })) as { metadata?: { resourceVersion?: string }; items?: T[] | null };
      // An aggregated API may ignore the version that was asked for.
      return list.metadata?.resourceVersion === resourceVersion ? (list.items ?? []) : undefined;
    } catch (error) {
      // That version has been compacted, or its namespace can no longer be read.
      if (error instanceof ApiError) return undefined;
      throw error;
    }
  }
}
