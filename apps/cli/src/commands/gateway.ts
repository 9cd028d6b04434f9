import { Command, InvalidArgumentError, Option } from 'commander';
import type { InjectOptions } from '../gateway/inject.ts';
import { defaultImage } from '../installation.ts';
import { warn } from '../output.ts';
import { collect, parseImage, parseObjectName } from './flags.ts';

export const scopeOption = (description: string) =>
  new Option('--scope <name>', description).argParser(parseObjectName);

export const onLeaveOption = (byDefault: string) =>
  new Option(
    '--on-leave <policy>',
    `whether the objects of a namespace that leaves stay visible (default: ${byDefault})`,
  ).choices(['keep', 'drop']);

/** `coppice gateway inject`. */
export function gatewayCommand(): Command {
  const inject = new Command('inject')
    .description('print manifests with the gateway added to each workload, and all else unchanged')
    .argument('[files...]', 'YAML or JSON (default: standard input, which is also "-")')
    .option('-f, --filename <file>', 'the same, as kubectl spells it; can be repeated', collect)
    .addOption(scopeOption("the OperatorScope, in the pods' namespace").makeOptionMandatory())
    .addOption(onLeaveOption('keep'))
    .option('--image <image>', `Coppice's image (default: ${defaultImage})`, parseImage)
    .option('--workload <name>', 'only the workloads of this name; can be repeated', collect)
    .option('--port <port>', "the gateway's port on loopback (default: 10443)", parsePort)
    .option('--metrics-port <port>', 'the port of its probes (default: 10480)', parsePort)
    .action(async (files: string[], flags: InjectOptions & { filename?: string[] }) => {
      const { injectFiles } = await import('../gateway/inject.ts');
      const { text, warnings } = await injectFiles([...(flags.filename ?? []), ...files], flags);
      for (const warning of warnings) warn(warning);
      process.stdout.write(text);
    });
  return new Command('gateway')
    .description('make an operator that was not written with Coppice follow an OperatorScope')
    .addCommand(inject);
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1024 && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError('Give a port from 1024 to 65535.');
}
