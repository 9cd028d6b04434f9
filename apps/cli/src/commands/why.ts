import { Command } from 'commander';
import { print } from '../output.ts';
import type { ObjectFlags } from '../why/target.ts';
import {
  namespaceOption,
  outputOption,
  redisUrlOption,
  releaseNamespaceOption,
  withClusterFlags,
  type OutputFlags,
} from './flags.ts';

function objectCommand(name: string): Command {
  return withClusterFlags(new Command(name))
    .argument('<resource/name>', 'the object, as kubectl takes it')
    .argument('[name]', 'its name, if that was not given after a slash')
    .addOption(namespaceOption("the object's namespace: the context's by default"))
    .option('--queue <name>', "only this controller's queue, which may be a keyed controller's")
    .addOption(releaseNamespaceOption())
    .addOption(redisUrlOption())
    .addOption(outputOption());
}

/** `coppice why`. */
export function whyCommand(): Command {
  return objectCommand('why')
    .description('say why an object was or was not reconciled, and show its last runs')
    .action(async (first: string, name: string | undefined, flags: ObjectFlags & OutputFlags) => {
      const { why, describeReport } = await import('../why/index.ts');
      print(await why(first, name, flags), flags.output, describeReport);
    });
}

/** `coppice reconcile`. */
export function reconcileCommand(): Command {
  return objectCommand('reconcile')
    .description('queue an object now, whatever its backoff, quarantine or predicates')
    .action(async (first: string, name: string | undefined, flags: ObjectFlags & OutputFlags) => {
      const { forceRun, describeForced } = await import('../why/index.ts');
      print(await forceRun(first, name, flags), flags.output, describeForced);
    });
}
