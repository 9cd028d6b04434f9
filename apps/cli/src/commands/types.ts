import { Command } from 'commander';
import { asLines } from '../output.ts';
import { connect, withClusterFlags, type ClusterFlags } from './flags.ts';

/** `coppice types SOURCE...`. */
export function typesCommand(): Command {
  return withClusterFlags(new Command('types'))
    .description("print a TypeScript module with typed kinds for other projects' CRDs")
    .argument('<sources...>', 'YAML or JSON files, - for standard input, or CRDs in the cluster')
    .action(async (sources: string[], flags: ClusterFlags) => {
      const { readCrds } = await import('../types/crds.ts');
      const { typesModule } = await import('../types/module.ts');
      const crds = await readCrds(sources, () => connect(flags));
      process.stdout.write(asLines(await typesModule(crds)));
    });
}
