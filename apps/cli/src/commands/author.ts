import path from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { ManifestsFlags } from '../author/manifests-file.ts';
import type { InstallFlags } from '../author/modules.ts';
import { listOf, serialize, type Format } from '../output.ts';
import { collectNames, namespaceOption, outputOption, parseImage } from './flags.ts';

const modes = [
  'OperatorScope',
  'OwnNamespace',
  'SingleNamespace',
  'MultiNamespace',
  'AllNamespaces',
];

function printManifests(items: object[], format: Format): void {
  console.log(
    format === 'json'
      ? serialize(listOf(items), format)
      : items.map((item) => serialize(item, format)).join('\n---\n'),
  );
}

/** `coppice crd MODULE...`. */
export function crdCommand(): Command {
  return new Command('crd')
    .description('print the CRDs of the kinds that your modules export')
    .argument('<modules...>', 'JavaScript or TypeScript files, which are run')
    .addOption(outputOption().default('yaml'))
    .action(async (files: string[], { output }: { output: Format }) => {
      const { crdsIn } = await import('../author/modules.ts');
      printManifests(await crdsIn(files), output);
    });
}

/** `coppice rbac MODULE -n NAMESPACE`. */
export function rbacCommand(): Command {
  return new Command('rbac')
    .description('print the account, roles and bindings for the `access` that your module exports')
    .argument('<module>', 'a JavaScript or TypeScript file, which is run')
    .addOption(namespaceOption('where the operator runs').makeOptionMandatory())
    .addOption(new Option('--mode <mode>', 'what it watches').choices(modes).default(modes[0]))
    .option('--target <namespaces...>', 'what SingleNamespace or MultiNamespace watches')
    .addOption(outputOption().default('yaml'))
    .action(async (file: string, flags: InstallFlags & { output: Format }) => {
      const { rbacIn } = await import('../author/modules.ts');
      printManifests(await rbacIn(file, flags), flags.output);
    });
}

/** Adds the modules and the namespace, which `manifests` and `dev` take alike. */
export function withOperatorModules(command: Command): Command {
  return command
    .argument('[modules...]', 'the files that export `access` and the kinds', ['src/operator.ts'])
    .addOption(namespaceOption('where the operator runs (default: NAME-system)'));
}

/** `coppice manifests MODULE...`. */
export function manifestsCommand(): Command {
  return withOperatorModules(new Command('manifests'))
    .description('write all that deploys your operator, and print the Helm values that it needs')
    .option('--image <image>', "the operator's image (default: NAME:latest)", parseImage)
    .option(
      '--subtree <namespace>',
      'where it works; can be repeated (default: tenants)',
      collectNames,
    )
    .option('--replicas <n>', 'how many pods it has (default: 2)', parseReplicas)
    .option('--env <name=value>', 'a variable for its pods; can be repeated', addVariable)
    .option('--out <file>', 'the file to write', 'deploy/manifests.yaml')
    .action(async (files: string[], flags: ManifestsFlags) => {
      const { writeManifests } = await import('../author/manifests-file.ts');
      await writeManifests(files, flags);
    });
}

function parseReplicas(text: string): number {
  if (/^\d{1,4}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 0 to 9999.');
}

function addVariable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = ''] = /^([a-z_]\w*)=(.*)$/is.exec(text) ?? [];
  if (name) return { ...earlier, [name]: value };
  throw new InvalidArgumentError('Write it as NAME=VALUE.');
}

/** `coppice init DIR`. */
export function initCommand(): Command {
  return new Command('init')
    .description('start a new operator, with a webhook, a test and a Dockerfile')
    .argument('<dir>', 'an empty or missing directory')
    .option('--name <name>', "the operator's name (default: the directory's)")
    .action(async (dir: string, { name = path.basename(path.resolve(dir)) }: { name?: string }) => {
      const { scaffold } = await import('../author/scaffold.ts');
      await scaffold(dir, name);
      console.log(`The operator ${name} is in ${dir}. There, run: npm install && npm run dev`);
    });
}
