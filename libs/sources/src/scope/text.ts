import { allNamespaces } from 'coppice/cache';
import { messageOf } from 'coppice/kube';
import { parse } from 'yaml';
import { resolveScope } from './resolve.ts';
import type { ResolvedScope } from './scope.ts';

/** Reads the Operator SDK's and OLM's form: names with commas between, or nothing at all for all. */
export function parseWatchNamespace(text: string): ResolvedScope {
  if (text === '') return allNamespaces;
  const names = split(text, ',');
  if (names.length > 0) return resolveScope(names);
  throw new Error(
    `${JSON.stringify(text)} names no namespace; for the whole cluster it must be the empty string`,
  );
}

/**
 * Reads a hand-written list: names between commas or on lines, or a YAML or JSON list, with `#`
 * comments. `*` is the whole cluster and `[]` is no namespace. Blank text is an error, because it
 * is what a failed script or template leaves behind.
 */
export function parseNamespaceList(text: string): ResolvedScope {
  const lines = text.replace(/\r\n?/g, '\n');
  const bare = lines.replace(/(^|\s)#.*/g, '$1').trim();
  if (bare === '*') return allNamespaces;
  if (/^(\[|-\s|---)/.test(bare)) return resolveScope(parseYaml(lines));
  const names = split(bare, /[,\n]/);
  if (names.length > 0) return resolveScope(names);
  throw new Error('it names no namespace; write [] for none, or * for the whole cluster');
}

/** Reads a downward-API file: all of a pod's annotations, or `olm.targetNamespaces` alone. */
export function parseOlmAnnotations(text: string): ResolvedScope {
  if (text.trim() === '') {
    throw new Error(
      'it is empty, which could mean the whole cluster or a missing annotation; ' +
        'project the whole of metadata.annotations into it',
    );
  }
  if (!text.includes('=')) return parseWatchNamespace(text);
  // The kubelet writes a line for each, quoted as in Go, so no value has a line break of its own.
  const value = /^olm\.targetNamespaces="(.*)"[ \t]*$/m.exec(text)?.[1];
  if (value === undefined) throw new Error('it has no olm.targetNamespaces="…" line');
  return parseWatchNamespace(value);
}

function split(text: string, separator: string | RegExp): string[] {
  return text
    .split(separator)
    .map((name) => name.trim())
    .filter(Boolean);
}

function parseYaml(text: string): unknown {
  try {
    // The failsafe schema reads every scalar as a string, so the names "007" and "no" stay names.
    return parse(text, { schema: 'failsafe', logLevel: 'error' });
  } catch (cause) {
    throw new Error(`it is not a YAML list: ${messageOf(cause).replace(/:?\n[^]*/, '')}`, {
      cause,
    });
  }
}
