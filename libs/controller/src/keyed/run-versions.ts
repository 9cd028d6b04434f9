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

  /** With no namespace, it is what a stream of the whole cluster must have seen. */
  freshness(resource: Resource, namespace: string | undefined): Freshness {
    const stream = streamOf(resource, namespace);
    // A worker that died took the versions of its last writes with it.
    const blind =
      this.#run.recovered ||
      Date.now() - Number(this.#latest(unversioned + stream) ?? 0) < unversionedMs;
    return blind ? fromServer : { version: this.#latest(stream) };
  }

  /** A stream's name with no namespace is the start of each namespace's. */
  #latest(stream: string): string | undefined {
    if (!stream.endsWith('/')) return this.#versions.get(stream);
    const versions = [...this.#versions]
      .filter(([name]) => name.startsWith(stream))
      .map(([, version]) => version);
    return versions.find((version) => versions.every((other) => versionReaches(version, other)));
  }

  #raise(stream: string, version: string): void {
    if (versionReaches(this.#versions.get(stream) ?? '', version)) return;
    this.#versions.set(stream, version);
    this.#run.wrote({ [stream]: version });
  }
}
