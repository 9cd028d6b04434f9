import { Command } from 'commander';
import { defaultReleaseNamespace } from '../installation.ts';
import { listOf, print, printItems } from '../output.ts';
import type { TreeSelection } from '../tenants/tree.ts';
import {
  connect,
  namespaceOption,
  outputOption,
  parseName,
  timeoutOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from './flags.ts';

type TenantFlags = ClusterFlags & OutputFlags;
type ChildFlags = TenantFlags & { namespace?: string; timeout: number };

/** `coppice tree [NAMESPACE...]`. */
export function treeCommand(): Command {
  return withClusterFlags(new Command('tree'))
    .description('show subtrees, with the tenant, health and conditions of each namespace')
    .argument(
      '[namespaces...]',
      'where to start (default: your own namespaces)',
      (name: string, earlier: string[] | undefined) => [...(earlier ?? []), parseName(name)],
    )
    .addOption(namespaceOption('where to start'))
    .option('-A, --all-namespaces', 'start at every root')
    .option(
      '--release-namespace <name>',
      'where Coppice is installed',
      parseName,
      defaultReleaseNamespace,
    )
    .addOption(outputOption())
    .action(async (names: string[], flags: TenantFlags & TreeSelection) => {
      const { readChosenTrees } = await import('../own-namespaces/trees.ts');
      const { treeTable } = await import('../tenants/tree.ts');
      await using client = await connect(flags);
      printItems(await readChosenTrees(client, names, flags), flags.output, treeTable);
    });
}

function childCommand(name: string): Command {
  return withClusterFlags(new Command(name))
    .argument('<name>', 'the subnamespace', parseName)
    .addOption(namespaceOption("its parent (default: the context's namespace)"))
    .addOption(timeoutOption())
    .addOption(outputOption());
}

/** `coppice create NAME -n PARENT`. */
export function createCommand(): Command {
  return childCommand('create')
    .description('create a subnamespace, and wait until you can use it')
    .action(async (name: string, flags: ChildFlags) => {
      const { createSubnamespace } = await import('../tenants/subnamespace.ts');
      await using client = await connect(flags);
      const parent = flags.namespace ?? client.namespace;
      const anchor = await createSubnamespace(client, { parent, name, timeoutMs: flags.timeout });
      print(anchor, flags.output, () => `subnamespace ${name} of ${parent} is ready`);
    });
}

/** `coppice delete NAME -n PARENT`. */
export function deleteCommand(): Command {
  return childCommand('delete')
    .description('delete a subnamespace with all that is in it, and wait until it has gone')
    .action(async (name: string, flags: ChildFlags) => {
      const { deleteSubnamespace } = await import('../tenants/subnamespace.ts');
      await using client = await connect(flags);
      const parent = flags.namespace ?? client.namespace;
      const anchor = await deleteSubnamespace(client, { parent, name, timeoutMs: flags.timeout });
      print(anchor, flags.output, () => `subnamespace ${name} of ${parent} is deleted`);
    });
}

/** `coppice scopes`. */
export function scopesCommand(): Command {
  return withClusterFlags(new Command('scopes'))
    .description('list OperatorScopes, and how far each reaches')
    .addOption(namespaceOption('only those in this namespace'))
    .option('-A, --all-namespaces', 'those in every namespace, which is the default')
    .addOption(outputOption())
    .action(async (flags: TenantFlags & { namespace?: string; allNamespaces?: boolean }) => {
      const { listScopes, scopeTable } = await import('../tenants/scopes.ts');
      await using client = await connect(flags);
      const namespace = flags.allNamespaces ? undefined : flags.namespace;
      const items = await listScopes(client, namespace);
      print(listOf(items), flags.output, () => scopeTable(items));
    });
}
