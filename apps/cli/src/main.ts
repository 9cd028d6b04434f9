#!/usr/bin/env node
import { Command } from 'commander';
import { runCommand } from './commands/run.ts';
import { sandboxCommand } from './commands/sandbox.ts';
import { uninstallCommand } from './commands/uninstall.ts';
import { valkeyUsersCommand } from './commands/valkey-users.ts';
import { version } from './installation.ts';

// A command imports its work only when it is chosen, so that each starts quickly.
const program = new Command('coppice')
  .description('A multi-tenant operator platform for Kubernetes')
  .version(version)
  .addCommand(sandboxCommand())
  .addCommand(runCommand())
  .addCommand(uninstallCommand())
  .addCommand(valkeyUsersCommand(), { hidden: true });

try {
  if (parseInt(process.versions.node) < 24) {
    throw new Error(`this is Node ${process.versions.node}, and Node 24 or later is needed`);
  }
  await program.parseAsync();
} catch (error) {
  console.error(`coppice: ${error instanceof Error ? error.message : String(error)}`);
  process.exit(1);
}
