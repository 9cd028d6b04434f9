import { Command, Option } from 'commander';
import type { Finding } from '../doctor/finding.ts';
import type { MigrateFlags } from '../doctor/migrate/index.ts';
import { printItems } from '../output.ts';
import type { RedisFlags } from '../queues/redis.ts';
import { collect, type OutputFlags } from './flags.ts';
import { withRedisFlags } from './queues.ts';

interface DoctorFlags extends RedisFlags, MigrateFlags, OutputFlags {
  migrate?: boolean;
  migrateBack?: boolean;
}

/** `coppice doctor`. It changes nothing, and exits with 1 if it finds a fault. */
export function doctorCommand(): Command {
  return withRedisFlags(new Command('doctor'))
    .description('check an installation, and say how to fix each fault')
    .option('--migrate', 'before installing: say what a takeover from HNC would change')
    .option('-f, --values <file>', "with --migrate, the chart's values; can be repeated", collect)
    .option(
      '--set <key=value>',
      'with --migrate, a value as Helm takes it; can be repeated',
      collect,
    )
    .option(
      '--hnc-deployment <namespace/name>',
      'with --migrate, where HNC runs, if it is not found',
    )
    .addOption(
      new Option('--migrate-back', 'before uninstalling: say what HNC would change').conflicts(
        'migrate',
      ),
    )
    .action(async (flags: DoctorFlags) => {
      const findings = await findingsFor(flags);
      const { describeFindings } = await import('../doctor/report.ts');
      printItems(findings, flags.output, describeFindings);
      if (findings.some(({ ok }) => !ok)) process.exitCode = 1;
    });
}

async function findingsFor(flags: DoctorFlags): Promise<Finding[]> {
  const hasValues = (flags.values ?? flags.set) !== undefined;
  if (flags.migrate) {
    if (!hasValues) throw new Error("--migrate needs the chart's values; add -f values.yaml");
    return (await import('../doctor/migrate/index.ts')).checkTakeover(flags);
  }
  if (hasValues || flags.hncDeployment)
    throw new Error('-f, --set and --hnc-deployment need --migrate');
  if (flags.migrateBack) return (await import('../doctor/migrate/index.ts')).checkWayBack(flags);
  return (await import('../doctor/index.ts')).runChecks(flags);
}
