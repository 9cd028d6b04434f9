import { Command } from 'commander';
import type { DevFlags } from '../dev/index.ts';
import { withOperatorModules } from './author.ts';
import { collect } from './flags.ts';

/** `coppice dev MODULE...`, which is what a new project's `npm run dev` runs. */
export function devCommand(): Command {
  return withOperatorModules(new Command('dev'))
    .description('run your operator in a sandbox, and start it again whenever a file changes')
    .option('--main <file>', 'the file that starts the operator', 'src/main.ts')
    .option('--sandbox <dir>', "the sandbox's directory (default: KUBECONFIG's, or .sandbox)")
    .option(
      '--apply <file>',
      "manifests to apply first, such as others' CRDs; can be repeated",
      collect,
    )
    .action(async (files: string[], flags: DevFlags) => {
      const stop = new AbortController();
      for (const event of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(event, () => stop.abort());
      const { runDev } = await import('../dev/index.ts');
      await runDev(files, flags, stop.signal).catch((error: unknown) => {
        if (!stop.signal.aborted) throw error;
      });
    });
}
