import { Command } from 'commander';
import { print } from '../output.ts';
import {
  connect,
  namespaceOption,
  outputOption,
  parseName,
  releaseOption,
  timeoutOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from './flags.ts';

type Flags = ClusterFlags & OutputFlags;
type ChildFlags = Flags & { namespace?: string; timeout: number };

/** `coppice tree [NAMESPACE...]`. */
export function treeCommand(): Command {
  return withClusterFlags(new Command('tree'))
    .description('show subtrees, with the tenant, health and conditions of each namespace')
    .argument('[namespaces...]', 'where to start (default: every root)')
    .addOption(releaseOption())
    .addOption(outputOption())
    .action(async (names: string[], flags: Flags & { namespace: string }) => {
      const { readTree, treeTable } = await import('../tenants/tree.ts');
      const { releaseSettings } = await import('../release.ts');
      await using client = await connect(flags);
      const tops = names.length ? names : (await releaseSettings(client, flags.namespace)).roots;
      print(await Promise.all(tops.map((top) => readTree(client, top))), flags.output, treeTable);
    });
}

function childCommand(name: string): Command {
  return withClusterFlags(new Command(name))
    .argument('<name>', 'the subnamespace', parseName)
    .addOption(namespaceOption("its parent (default: the context's namespace)"))
    .addOption(timeoutOption());
}

/** `coppice create NAME -n PARENT`. */
export function createCommand(): Command {
  return childCommand('create')
    .description('create a subnamespace, and wait until you can use it')
    .addOption(outputOption())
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
      await deleteSubnamespace(client, { parent, name, timeoutMs: flags.timeout });
      console.log(`subnamespace ${name} of ${parent} is deleted`);
    });
}

/** `coppice scopes`. */
export function scopesCommand(): Command {
  return withClusterFlags(new Command('scopes'))
    .description('list OperatorScopes, and how far each reaches')
    .addOption(namespaceOption('only those in this namespace'))
    .option('-A, --all-namespaces', 'those in every namespace, which is the default')
    .addOption(outputOption())
    .action(async (flags: Flags & { namespace?: string; allNamespaces?: boolean }) => {
      const { listScopes, scopeTable } = await import('../tenants/scopes.ts');
      await using client = await connect(flags);
      const namespace = flags.allNamespaces ? undefined : flags.namespace;
      print(await listScopes(client, namespace), flags.output, scopeTable);
    });
}
