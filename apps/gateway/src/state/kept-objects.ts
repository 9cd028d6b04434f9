import { readdirSync, readFileSync, renameSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { parseJson, type KubeObject } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import { toJson } from '../plan/json.ts';

/** One namespace's objects, by the key of the view that showed them. */
type ByView = Map<string, readonly KubeObject[]>;

interface KeptFile {
  namespace: string;
  views: [key: string, objects: KubeObject[]][];
}

const suffix = '.kept';
/** Room that stays free in the directory, since a token cannot rotate without it. */
const reservedBytes = 2 * 2 ** 20;

/**
 * The last state of namespaces that have left, with which a new view begins. A client takes whatever
 * its next list lacks for deleted, so this outlasts views and, given a directory, the process.
 *
 * Files are written synchronously, so none is older than what a client has been sent since. The
 * directory is meant to be in memory. A file that cannot be read or written is logged and left out.
 */
export class KeptObjects {
  readonly #log: Telemetry['log'];
  readonly #directory: string | undefined;
  readonly #namespaces = new Map<string, ByView>();

  /** Throws if `directory` cannot be listed. */
  constructor(log: Telemetry['log'], directory: string | undefined) {
    this.#log = log;
    this.#directory = directory;
    if (directory === undefined) return;
    for (const file of readdirSync(directory).filter((name) => name.endsWith(suffix))) {
      try {
        const text = readFileSync(path.join(directory, file), 'utf8');
        const { namespace, views } = parseJson(text) as KeptFile;
        this.#namespaces.set(namespace, new Map(views));
      } catch (err) {
        log.warn({ err, file }, 'cannot read kept objects');
      }
    }
  }

  namespaces(): string[] {
    return [...this.#namespaces.keys()];
  }

  has(namespace: string): boolean {
    return this.#namespaces.has(namespace);
  }

  objectsOf(namespace: string, viewKey: string): readonly KubeObject[] {
    return this.#namespaces.get(namespace)?.get(viewKey) ?? [];
  }

  /** Replaces these views' objects, and leaves other views'. Gives the size of all that remain. */
  update(namespace: string, changes: ByView): number {
    const merged = new Map([...(this.#namespaces.get(namespace) ?? []), ...changes]);
    const views = [...merged].filter(([, objects]) => objects.length > 0);
    if (views.length === 0) {
      this.delete(namespace);
      return 0;
    }
    this.#namespaces.set(namespace, new Map(views));
    const text = toJson({ namespace, views });
    const bytes = Buffer.byteLength(text);
    this.#withFile(namespace, (file) => {
      const { bavail, bsize } = statfsSync(path.dirname(file));
      if (bavail * bsize < bytes + reservedBytes) throw new Error('the volume is full');
      writeFileSync(`${file}.new`, text, { mode: 0o600 });
      renameSync(`${file}.new`, file);
    });
    return bytes;
  }

  delete(namespace: string): void {
    if (this.#namespaces.delete(namespace))
      this.#withFile(namespace, (file) => rmSync(file, { force: true }));
  }

  deleteView(viewKey: string): void {
    for (const [namespace, views] of this.#namespaces)
      if (views.has(viewKey)) this.update(namespace, new Map([[viewKey, []]]));
  }

  #withFile(namespace: string, change: (file: string) => void): void {
    if (this.#directory === undefined) return;
    try {
      change(path.join(this.#directory, encodeURIComponent(namespace) + suffix));
    } catch (err) {
      this.#log.warn({ err, namespace }, 'cannot store kept objects for a restart');
    }
  }
}
