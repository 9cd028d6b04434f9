import { versionReaches, type Freshness } from 'coppice/cache';
import type { Resource, Write } from 'coppice/kube';
import { streamOf } from 'coppice/sources';
import type { Run } from 'coppice/workqueue';

/**
 * A delete's answer, or a lost one, gives no version to wait for. Such a write is noted by its time
 * under this prefix, and reads go to the server for longer than a watch can lag unnoticed.
 */
const unversioned = '?';
const unversionedMs = 120_000;
/** No watch reaches this version. */
const fromServer: Freshness = { version: 'unknown', waitMs: 0 };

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
    if (/^\d+$/.test(resourceVersion)) this.#raise(stream, resourceVersion);
    else this.#raise(unversioned + stream, String(Date.now()));
  }

  freshness(resource: Resource, namespace: string | undefined): Freshness {
    const stream = streamOf(resource, namespace);
    const unversionedAt = Number(this.#versions.get(unversioned + stream) ?? 0);
    // A worker that died took the versions of its last writes with it.
    if (this.#run.recovered || Date.now() - unversionedAt < unversionedMs) return fromServer;
    return { version: this.#versions.get(stream) };
  }

  /** The namespaces in which there is a change of `resource` to see. */
  namespacesOf(resource: Resource): string[] {
    const prefix = streamOf(resource);
    const streams = new Set(this.#versions.keys().map((it) => it.replace(unversioned, '')));
    return [...streams].filter((it) => it.startsWith(prefix)).map((it) => it.slice(prefix.length));
  }

  #raise(stream: string, version: string): void {
    if (versionReaches(this.#versions.get(stream) ?? '', version)) return;
    this.#versions.set(stream, version);
    this.#run.wrote({ [stream]: version });
  }
}
