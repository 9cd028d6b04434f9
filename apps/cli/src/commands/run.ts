import { pathToFileURL } from 'node:url';
import { Argument, Command } from 'commander';
import { appNames, appScript, type AppName } from '../installation.ts';

/** `coppice run APP`: the image's entry point. */
export function runCommand(): Command {
  return new Command('run')
    .description("run one of Coppice's apps, which the environment configures")
    .addArgument(new Argument('<app>').choices(appNames))
    .action(async (app: AppName) => {
      await import(pathToFileURL(appScript(app)).href);
    });
}
