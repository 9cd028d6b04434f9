#!/usr/bin/env node
import { Command } from 'commander';
import { crdCommand, initCommand, manifestsCommand, rbacCommand } from './commands/author.ts';
import { devCommand } from './commands/dev.ts';
import { doctorCommand } from './commands/doctor.ts';
import { commandFirst } from './commands/flags.ts';
import { gatewayCommand } from './commands/gateway.ts';
import { namespacesCommand } from './commands/namespaces.ts';
import { proxyCommand } from './commands/proxy.ts';
import { queuesCommand } from './commands/queues.ts';
import { runCommand } from './commands/run.ts';
import { sandboxCommand } from './commands/sandbox.ts';
import {
  createCommand,
  deleteCommand,
  describeCommand,
  scopesCommand,
  treeCommand,
} from './commands/tenants.ts';
import { topCommand } from './commands/top.ts';
import { typesCommand } from './commands/types.ts';
import { uninstallCommand } from './commands/uninstall.ts';
import { valkeyUsersCommand } from './commands/valkey-users.ts';
import { reconcileCommand, whyCommand } from './commands/why.ts';
import { checkVersion } from './doctor/finding.ts';
import { version } from './installation.ts';
import { asLines } from './output.ts';

// A command imports its work only when it is chosen, so that each starts quickly.
const program = new Command('coppice')
  .description('A multi-tenant operator platform for Kubernetes')
  .version(version)
  .addCommand(valkeyUsersCommand(), { hidden: true });
const groups = {
  'For tenants:': [
    namespacesCommand(),
    treeCommand(),
    describeCommand(),
    createCommand(),
    deleteCommand(),
    proxyCommand(),
  ],
  'For the platform team:': [
    scopesCommand(),
    gatewayCommand(),
    queuesCommand(),
    topCommand(),
    whyCommand(),
    reconcileCommand(),
    doctorCommand(),
    uninstallCommand(),
    runCommand(),
  ],
  'For operator authors:': [
    sandboxCommand(),
    initCommand(),
    devCommand(),
    manifestsCommand(),
    crdCommand(),
    rbacCommand(),
    typesCommand(),
  ],
};
for (const [heading, commands] of Object.entries(groups)) {
  for (const command of commands) program.addCommand(command.helpGroup(heading));
}

// It is not a failure if the reader closes the pipe, as `head` does.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (!['EPIPE', 'EIO'].includes(error.code ?? '')) throw error;
});

try {
  const node = checkVersion('Node', process.version);
  if (!node.ok) throw new Error(`Node ${node.detail}; ${node.remedy ?? ''}`);
  await program.parseAsync(commandFirst(process.argv.slice(2), program.commands), { from: 'user' });
} catch (error) {
  console.error(`coppice: ${asLines(error instanceof Error ? error.message : String(error))}`);
  process.exit(1);
}
