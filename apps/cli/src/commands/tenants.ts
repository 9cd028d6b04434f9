import { Command } from 'commander';
import { listOf, print, printItems } from '../output.ts';
import type { DeleteOptions } from '../tenants/subnamespace.ts';
import type { TreeSelection } from '../tenants/tree.ts';
import {
  collectNames,
  connect,
  namespaceOption,
  outputOption,
  parseName,
  releaseNamespaceOption,
  timeoutOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from './flags.ts';
import { parseTtl } from './ttl.ts';

type TenantFlags = ClusterFlags & OutputFlags;
type ChildFlags = TenantFlags & { namespace?: string; timeout: number };

/** `coppice tree [NAMESPACE...]`. */
export function treeCommand(): Command {
  return withClusterFlags(new Command('tree'))
    .description('show subtrees, with the tenant, health, conditions and budgets of each namespace')
    .argument('[namespaces...]', 'where to start (default: your own namespaces)', collectNames)
    .addOption(namespaceOption('where to start'))
    .option('-A, --all-namespaces', 'start at every root')
    .addOption(releaseNamespaceOption())
    .addOption(outputOption())
    .action(async (names: string[], flags: TenantFlags & TreeSelection) => {
      const { readChosenTrees } = await import('../own-namespaces/trees.ts');
      const { treeTable } = await import('../tenants/tree.ts');
      await using client = await connect(flags);
      printItems(await readChosenTrees(client, names, flags), flags.output, treeTable);
    });
}

/** `coppice describe [NAMESPACE]`. */
export function describeCommand(): Command {
  return withClusterFlags(new Command('describe'))
    .description("show a namespace's place, budgets, inheritance, operators, expiry and conditions")
    .argument('[namespace]', "the namespace (default: the context's)", parseName)
    .addOption(namespaceOption('the namespace, if no argument names it'))
    .addOption(releaseNamespaceOption())
    .addOption(outputOption())
    .action(async (given: string | undefined, flags: TenantFlags & TreeSelection) => {
      const { describeNamespace } = await import('../tenants/describe.ts');
      const { descriptionText } = await import('../tenants/describe-text.ts');
      await using client = await connect(flags);
      const name = given ?? flags.namespace ?? client.namespace;
      print(
        await describeNamespace(client, name, flags.releaseNamespace),
        flags.output,
        descriptionText,
      );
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
    .option(
      '--ttl <duration>',
      'have it deleted after this long, such as 48h; run it again to extend that',
      parseTtl,
    )
    .action(async (name: string, flags: ChildFlags & { ttl?: number }) => {
      const { createSubnamespace, expiryOf } = await import('../tenants/subnamespace.ts');
      await using client = await connect(flags);
      const parent = flags.namespace ?? client.namespace;
      const anchor = await createSubnamespace(client, {
        parent,
        name,
        timeoutMs: flags.timeout,
        ttlMs: flags.ttl,
      });
      const expiry = expiryOf(anchor);
      const until = expiry?.state === 'set' ? `, and expires at ${expiry.text}` : '';
      print(anchor, flags.output, () => `subnamespace ${name} of ${parent} is ready${until}`);
    });
}

/** `coppice delete NAME -n PARENT`. */
export function deleteCommand(): Command {
  return childCommand('delete')
    .description('delete a subnamespace with all that is in it, and wait until it has gone')
    .option('--cascade', 'delete the subnamespaces below it too')
    .option('--ignore-not-found', 'succeed, and print nothing, if there is no such subnamespace')
    .action(async (name: string, flags: ChildFlags & DeleteOptions) => {
      const { deleteSubnamespace } = await import('../tenants/subnamespace.ts');
      await using client = await connect(flags);
      const parent = flags.namespace ?? client.namespace;
      const anchor = await deleteSubnamespace(
        client,
        { parent, name, timeoutMs: flags.timeout },
        flags,
      );
      if (anchor) print(anchor, flags.output, () => `subnamespace ${name} of ${parent} is deleted`);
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
