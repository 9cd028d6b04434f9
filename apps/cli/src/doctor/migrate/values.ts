import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { parseChartSettings } from '#base';
import type { ConfigMap, KubeObject } from 'coppice/kube';
import { findProgram } from 'coppice/testing';
import { parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { packageFile } from '../../installation.ts';
import {
  hierarchySettingsName,
  parseHierarchySettings,
  type HierarchySettings,
} from '../hierarchy-settings.ts';

/** What `helm install` would be given. */
export interface ValuesFlags {
  namespace: string;
  values?: string[];
  set?: string[];
}

/** What the chart makes of some values. */
export interface PlannedRelease {
  namespace: string;
  settings: HierarchySettings;
  isFollowMode: boolean;
  operatorNamespaces: string[];
  /** The namespaces that must exist before the chart is installed. */
  required: string[];
}

const names = z.array(z.string()).default([]);
const scopeSchema = z.object({ operatorNamespaces: names, namespaces: names });

/**
 * Has Helm render the chart, which contacts no cluster. So the files are decoded, merged, given
 * their defaults and validated exactly as in the install. Rejects with Helm's own error.
 */
export async function planRelease(
  flags: ValuesFlags,
  kubeVersion: string,
): Promise<PlannedRelease> {
  const { namespace, values = [], set = [] } = flags;
  const text = await helm([
    ...['template', 'coppice', packageFile('deploy/chart')],
    ...[`--namespace=${namespace}`, `--kube-version=${kubeVersion}`],
    ...values.map((file) => `--values=${file}`),
    ...[...set, 'render.namespaced=true'].map((it) => `--set=${it}`),
  ]);
  const objects = parseAllDocuments(text).map((it) => it.toJS() as KubeObject | null);
  const configMap = (name: string) =>
    objects.find((it): it is ConfigMap => it?.kind === 'ConfigMap' && it.metadata.name === name);
  const hierarchy = configMap(hierarchySettingsName);
  const scope = configMap('coppice-scope');
  if (!hierarchy || !scope) throw new Error('Helm rendered the chart without its settings');
  const settings = parseHierarchySettings(hierarchy);
  const { operatorNamespaces, namespaces } = parseChartSettings(scopeSchema, scope);
  return {
    namespace,
    settings,
    isFollowMode: configMap('coppice-follow') !== undefined,
    operatorNamespaces,
    required: [...new Set([...settings.roots, ...operatorNamespaces, ...namespaces])],
  };
}

/** Runs the Helm on PATH, which is the one that will install the chart, or else the sandbox's. */
async function helm(args: string[], program?: string): Promise<string> {
  const running = promisify(execFile)(program ?? 'helm', args, { maxBuffer: 2 ** 26 });
  const { stdin } = running.child;
  // `-f -` is standard input.
  if (stdin && args.includes('--values=-')) process.stdin.pipe(stdin.on('error', () => undefined));
  try {
    return (await running).stdout;
  } catch (cause) {
    const { code, stderr, message } = cause as NodeJS.ErrnoException & { stderr?: string };
    if (code === 'ENOENT' && !program) return helm(args, await findProgram('helm'));
    const why = stderr?.replace(/^Error: /m, '').replace(/\n+Use --debug flag.*/, '');
    throw new Error(`Helm refuses the values: ${(why ?? '').trim() || message}`, { cause });
  }
}
