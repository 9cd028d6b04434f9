import { versionReaches, type Cache, type Freshness, type Reader } from 'coppice/cache';
import {
  KubeClient,
  NotFoundError,
  type GetOptions,
  type KindRef,
  type KubeObject,
  type ListOptions,
  type ObjectList,
  type ObjectName,
  type Resource,
  type Unstructured,
  type Write,
} from 'coppice/kube';
import { streamOf } from 'coppice/sources';
import type { Run } from 'coppice/workqueue';

/** Stands for a write whose version is unknown. No watch reaches it, so reads go to the server. */
const unknownVersion = '9'.repeat(20);

/** The versions that one run must see: those its key came with, and those of its own writes. */
export class RunVersions {
  readonly #run: Run;
  readonly #versions: Map<string, string>;

  constructor(run: Run) {
    this.#run = run;
    this.#versions = new Map(Object.entries(run.versions));
  }

  note({ resource, namespace, resourceVersion = '' }: Write): void {
    const stream = streamOf(resource, namespace);
    const version = /^\d+$/.test(resourceVersion) ? resourceVersion : unknownVersion;
    if (!versionReaches(this.#versions.get(stream) ?? '', version))
      this.#versions.set(stream, version);
    this.#run.wrote({ [stream]: version });
  }

  freshness(resource: Resource, namespace: string | undefined): Freshness {
    // A worker that died took the versions of its last writes with it.
    const version = this.#run.recovered
      ? unknownVersion
      : this.#versions.get(streamOf(resource, namespace));
    return { version, waitMs: version === unknownVersion ? 0 : undefined };
  }

  /** The namespaces in which there is a version of `resource` to see. */
  namespacesOf(resource: Resource): string[] {
    const prefix = streamOf(resource);
    return [...this.#versions.keys()]
      .filter((it) => it.startsWith(prefix))
      .map((it) => it.slice(prefix.length));
  }
}

export interface RunParts {
  cache: Cache;
  versions: RunVersions;
  signal: AbortSignal;
  /** Throws if the run may no longer write. */
  assertHeld: () => void;
}

/** A reconcile's client: it reads through the cache, and writes only while the run holds its key. */
export class RunClient extends KubeClient {
  readonly #parts: RunParts;

  constructor(base: KubeClient, parts: RunParts) {
    const { signal, versions, assertHeld } = parts;
    super(base, { signal, beforeWrite: assertHeld, afterWrite: (write) => versions.note(write) });
    this.#parts = parts;
  }

  override async get<T extends KubeObject = Unstructured>(
    kind: KindRef<T>,
    name: ObjectName,
    options: GetOptions = {},
  ): Promise<T> {
    const { resource, namespace, reader } = await this.#source(kind, {
      ...options,
      namespace: name.namespace,
    });
    if (!reader || (resource.namespaced && !namespace)) return super.get(kind, name, options);
    const object = await reader.getFresh(
      { namespace, name: name.name },
      this.#freshness(resource, namespace, options),
    );
    if (object) return structuredClone(object) as T;
    const place = namespace ? ` in "${namespace}"` : '';
    throw new NotFoundError(`get ${resource.resource} ${JSON.stringify(name.name)}${place}`, {
      code: 404,
      reason: 'NotFound',
      details: { name: name.name, kind: resource.resource },
    });
  }

  /** With no namespace, a watched kind is listed across the scope. A cached list has no version. */
  override async list<T extends KubeObject = Unstructured>(
    kind: KindRef<T>,
    options: ListOptions = {},
  ): Promise<ObjectList<T>> {
    const { resource, namespace, reader } = await this.#source(kind, options);
    if (!reader || options.fieldSelector || namespace === '') return super.list(kind, options);
    const { labelSelector } = options;
    const fresh = (where?: string) =>
      reader.listFresh({
        namespace: where,
        labelSelector,
        ...this.#freshness(resource, where, options),
      });
    const items =
      resource.namespaced && !namespace
        ? await this.#acrossScope(resource, reader.list({ labelSelector }), fresh)
        : await fresh(namespace);
    return { items: structuredClone(items.slice(0, options.limit)) as T[], resourceVersion: '' };
  }

  async #acrossScope(
    resource: Resource,
    cached: KubeObject[],
    fresh: (namespace: string) => Promise<KubeObject[]>,
  ) {
    const { versions, cache } = this.#parts;
    const changed = versions.namespacesOf(resource).filter((namespace) => cache.covers(namespace));
    const others = cached.filter(({ metadata }) => !changed.includes(metadata.namespace ?? ''));
    return [...others, ...(await Promise.all(changed.map(fresh))).flat()];
  }

  async #source(
    kind: KindRef<KubeObject>,
    options: ListOptions,
  ): Promise<{ resource: Resource; namespace?: string; reader?: Reader }> {
    const resource = await this.discovery.resolve(kind);
    const namespace = resource.namespaced ? options.namespace : undefined;
    const reader = this.#parts.cache.readerFor(resource, {
      namespace,
      metadataOnly: options.metadataOnly,
    });
    return { resource, namespace, reader };
  }

  #freshness(resource: Resource, namespace: string | undefined, { signal }: GetOptions): Freshness {
    const own = this.#parts.signal;
    return {
      ...this.#parts.versions.freshness(resource, namespace),
      signal: signal && signal !== own ? AbortSignal.any([own, signal]) : own,
    };
  }
}
