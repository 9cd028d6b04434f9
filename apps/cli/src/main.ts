#!/usr/bin/env node
import { Command } from 'commander';
import { runCommand } from './commands/run.ts';
import { sandboxCommand } from './commands/sandbox.ts';
import { valkeyUsersCommand } from './commands/valkey-users.ts';
import { version } from './installation.ts';

// A command imports its work only when it is chosen, so that each starts quickly.
const program = new Command('coppice')
  .description('A multi-tenant operator platform for Kubernetes')
  .version(version)
  .addCommand(sandboxCommand())
  .addCommand(runCommand())
  .addCommand(valkeyUsersCommand(), { hidden: true });

try {
  await program.parseAsync();
} catch (error) {
  console.error(`coppice: ${error instanceof Error ? error.message : String(error)}`);
  process.exit(1);
}
