import { registerHooks } from 'node:module';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { rbacOf, type Access, type Install } from 'coppice/controller';
import {
  messageOf,
  type CustomKind,
  type CustomResourceDefinition,
  type KubeObject,
} from 'coppice/kube';
import { nodeFlags } from '../installation.ts';
import { crdsOf } from './render/crds.ts';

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

/** What an operator's modules export. */
export interface OperatorExports {
  kinds: CustomKind[];
  crds: CustomResourceDefinition[];
  access?: Access;
}

/** Runs the modules. Rejects if one cannot be loaded, or if two export a different `access`. */
export async function exportsOf(files: string[]): Promise<OperatorExports> {
  const modules = await Promise.all(files.map(load));
  const exported = [...new Set(modules.flatMap(Object.values<unknown>))];
  const [access, another] = new Set(modules.map(({ access }) => access).filter(isAccess));
  if (another) throw new Error(`more than one of ${files.join(', ')} exports an "access"`);
  return {
    access,
    kinds: exported.filter((value): value is CustomKind => has(value, 'openApiSchema')),
    crds: exported.filter(
      (value): value is CustomResourceDefinition =>
        has(value, 'spec') && value.kind === 'CustomResourceDefinition',
    ),
  };
}

const isAccess = (value: unknown): value is Access => has(value, 'name');

/** The modules' `access`. Throws if they export none. */
export function requireAccess({ access }: OperatorExports, files: string[]): Access {
  if (access) return access;
  throw new Error(`${files.join(' or ')} must export "access", of the type Access`);
}

/** The CRDs that the modules export, and one for each exported kind that has none among those. */
export async function crdsIn(files: string[]): Promise<KubeObject[]> {
  const crds = crdsOf(await exportsOf(files));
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
  return rbacOf(requireAccess(await exportsOf([file]), [file]), install);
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
