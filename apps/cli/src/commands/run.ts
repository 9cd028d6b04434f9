import { pathToFileURL } from 'node:url';
import { Argument, Command } from 'commander';
import { appScript, runnableApps, type RunnableApp } from '../installation.ts';

/** `coppice run APP`: the image's entry point. */
export function runCommand(): Command {
  return new Command('run')
    .description("run one of Coppice's apps, which the environment configures")
    .addArgument(new Argument('<app>').choices(runnableApps))
    .action(async (app: RunnableApp) => {
      await import(pathToFileURL(appScript(app)).href);
    });
}
