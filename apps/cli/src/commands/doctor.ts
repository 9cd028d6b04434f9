import { Command } from 'commander';
import { printItems } from '../output.ts';
import type { RedisFlags } from '../queues/redis.ts';
import type { OutputFlags } from './flags.ts';
import { withRedisFlags } from './queues.ts';

/** `coppice doctor`. It changes nothing, and exits with 1 if it finds a fault. */
export function doctorCommand(): Command {
  return withRedisFlags(new Command('doctor'))
    .description('check an installation, and say how to fix each fault')
    .action(async (flags: RedisFlags & OutputFlags) => {
      const { runChecks } = await import('../doctor/index.ts');
      const { describeFindings } = await import('../doctor/report.ts');
      const findings = await runChecks(flags);
      printItems(findings, flags.output, describeFindings);
      if (findings.some(({ ok }) => !ok)) process.exitCode = 1;
    });
}
