import { registerHooks } from 'node:module';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { rbacOf, type Access, type Install } from 'coppice/controller';
import { crdOf, messageOf, type CustomKind, type KubeObject } from 'coppice/kube';
import { nodeFlags } from '../installation.ts';

// In a checkout, this process resolves `coppice` to its source. A user's project has only the
// compiled package, so fall back to that.
if (nodeFlags.length > 0) {
  registerHooks({
    resolve(specifier, context, next) {
      try {
        return next(specifier, context);
      } catch {
        const conditions = context.conditions.filter((name) => name !== 'coppice-source');
        return next(specifier, { ...context, conditions });
      }
    },
  });
}

async function load(file: string): Promise<Record<string, unknown>> {
  try {
    return (await import(pathToFileURL(path.resolve(file)).href)) as Record<string, unknown>;
  } catch (cause) {
    throw new Error(`cannot load ${file}: ${messageOf(cause)}`, { cause });
  }
}

const has = (value: unknown, key: string): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && key in value;

/** The CRDs that the modules export, and one for each exported kind that has none among those. */
export async function crdsIn(files: string[]): Promise<KubeObject[]> {
  const exported = new Set((await Promise.all(files.map(load))).flatMap(Object.values<unknown>));
  const crds = [...exported].filter(
    (value): value is KubeObject => has(value, 'spec') && value.kind === 'CustomResourceDefinition',
  );
  const kinds = [...exported].filter((value): value is CustomKind => has(value, 'openApiSchema'));
  for (const [name, versions] of Map.groupBy(kinds, ({ plural, group }) => `${plural}.${group}`)) {
    if (crds.some(({ metadata }) => metadata.name === name)) continue;
    const [only, another] = versions;
    if (!only || another) {
      throw new Error(`${name} has several versions; export its CRD, made with crdOf, as well`);
    }
    crds.push(crdOf(only));
  }
  if (crds.length === 0) throw new Error(`${files.join(', ')} exports no kind made by defineKind`);
  return crds;
}

export interface InstallFlags {
  namespace: string;
  mode: Install['mode'];
  target?: string[];
}

/** The RBAC for the `access` that a module exports. */
export async function rbacIn(file: string, flags: InstallFlags): Promise<KubeObject[]> {
  const install = installOf(flags);
  const { access } = await load(file);
  if (!has(access, 'name')) throw new Error(`${file} must export "access", of the type Access`);
  return rbacOf(access as unknown as Access, install);
}

function installOf({ namespace, mode, target: targets = [] }: InstallFlags): Install {
  const [target, ...more] = targets;
  if (mode === 'MultiNamespace') return { namespace, mode, targets };
  if (mode === 'SingleNamespace') {
    if (target && more.length === 0) return { namespace, mode, target };
    throw new Error('--mode SingleNamespace needs exactly one --target');
  }
  if (target) throw new Error(`--mode ${mode} takes no --target`);
  return { namespace, mode };
}
