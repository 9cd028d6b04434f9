import { readFile, stat } from 'node:fs/promises';
import { sleep } from '#base';
import { tolerant } from './failure.ts';
import type { ResolvedScope, ScopeSource } from './scope.ts';
import { parseNamespaceList, parseOlmAnnotations } from './text.ts';

export interface FileScopeOptions {
  /** How often the file is read: every second by default. */
  intervalMs?: number;
}

/** As much as a ConfigMap holds. */
const maxBytes = 2 ** 20;
const settleMs = 50;

/**
 * The namespaces in a file, followed live: names between commas or on lines, or a YAML or JSON
 * list. `*` is the whole cluster and `[]` is none. While the file is missing, blank or invalid,
 * the scope stays as it was.
 */
export function fileScope(path: string, options: FileScopeOptions = {}): ScopeSource {
  return followFile(path, { source: 'file', parse: parseNamespaceList, ...options });
}

/**
 * OLM's `olm.targetNamespaces`, followed live in a downward-API file of the pod's annotations. An
 * empty value is the whole cluster, and a missing annotation leaves the scope as it was.
 */
export function olmScope(
  path = '/etc/podinfo/annotations',
  options: FileScopeOptions = {},
): ScopeSource {
  return followFile(path, { source: 'olm', parse: parseOlmAnnotations, ...options });
}

/** Polls, since a watch on a file misses the links that the kubelet swaps and editors' renames. */
function followFile(
  path: string,
  options: FileScopeOptions & { source: string; parse: (text: string) => ResolvedScope },
): ScopeSource {
  const { source, parse, intervalMs = 1000 } = options;
  if (!(intervalMs > 0)) throw new RangeError(`intervalMs is ${intervalMs}; it must be above 0`);
  return async function* (context) {
    const { signal, telemetry } = context;
    const attempt = tolerant(context, source, path);
    let accepted: string | undefined;
    while (!signal.aborted) {
      const scope = await attempt(async () => {
        const text = await readText(path);
        if (text === accepted) return undefined;
        // Half of a file that is being written could name a namespace that the whole does not.
        await sleep(telemetry.clock, settleMs, signal);
        if (text !== (await readText(path))) return undefined;
        const parsed = parse(text);
        accepted = text;
        return parsed;
      });
      if (scope) yield scope;
      await sleep(telemetry.clock, intervalMs, signal);
    }
  };
}

async function readText(path: string): Promise<string> {
  const stats = await stat(path);
  if (!stats.isFile()) throw new Error('it is not a regular file');
  if (stats.size > maxBytes) throw new Error('it is over the limit of 1 MiB');
  return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
}
