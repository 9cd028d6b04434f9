import { versionReaches, type Freshness } from 'coppice/cache';
import type { Resource, Write } from 'coppice/kube';
import { streamOf } from 'coppice/sources';
import type { Run } from 'coppice/workqueue';

/** No watch reaches this version. */
const fromServer: Freshness = { version: 'unknown', waitMs: 0 };

/** The versions that one run must see: those its key came with, and those of its own writes. */
export class RunVersions {
  /** The highest version that this run has written in each stream. */
  readonly written: Record<string, string> = {};
  readonly #run: Run;
  readonly #versions: Map<string, string>;
  /** Streams with a recent write that gave no version to wait for: a delete, or a lost answer. */
  readonly #unversioned: Set<string>;

  constructor(run: Run) {
    this.#run = run;
    this.#versions = new Map(Object.entries(run.versions));
    this.#unversioned = new Set(run.unversioned);
  }

  /** Records a write, for this run's later reads and for the key's next run. */
  note({ resource, namespace, resourceVersion: version = '' }: Write): void {
    const stream = streamOf(resource, namespace);
    if (!/^\d+$/.test(version)) {
      this.#unversioned.add(stream);
      this.#run.wroteUnversioned(stream);
    } else if (!versionReaches(this.#versions.get(stream) ?? '', version)) {
      this.#versions.set(stream, version);
      this.written[stream] = version;
      this.#run.wrote({ [stream]: version });
    }
  }

  /** How fresh a read must be. With no namespace, it is for a read of the whole cluster. */
  freshness(resource: Resource, namespace: string | undefined): Freshness {
    const stream = streamOf(resource, namespace);
    // A stream's name with no namespace is the start of each namespace's.
    const isRead = (name: string) =>
      namespace === undefined ? name.startsWith(stream) : name === stream;
    // A worker that died may not have passed on the versions of its last writes.
    if (this.#run.recovered || this.#unversioned.values().some(isRead)) return fromServer;
    let version: string | undefined;
    for (const [name, it] of this.#versions)
      if (isRead(name) && !versionReaches(version ?? '', it)) version = it;
    return { version };
  }
}
