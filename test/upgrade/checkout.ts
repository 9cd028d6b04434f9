import path from 'node:path';
import { run } from 'coppice/testing';
import { packageFile } from '../../apps/cli/src/installation.ts';

export const workingTree = packageFile();

const git = (...args) => run('git', args, { cwd: workingTree, env: process.env });

/** Throws, saying how to fetch it, unless this clone has `commit`. */
export async function assertFetched(commit) {
  await git('cat-file', '-e', `${commit}^{tree}`).catch((cause) => {
    throw new Error(
      `This clone lacks the release ${commit.slice(0, 7)}, as a shallow clone does. Fetch it with:\n` +
        `  git fetch --depth=1 origin ${commit}`,
      { cause },
    );
  });
}

/** Writes the files of `commit` into `dir`, with the dependencies that its own lock file names. */
export async function checkOut(commit, dir) {
  const archive = path.join(dir, 'release.tar');
  await git('archive', `--output=${archive}`, commit);
  await run('tar', ['-xf', archive], { cwd: dir });
  const flags = ['--omit=dev', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'];
  await run('npm', ['ci', ...flags], { cwd: dir, env: process.env });
}

/** The command line of the CLI in the checkout `dir`. The image's entry point is the same CLI. */
export const cliOf = (dir) => [
  process.execPath,
  '--conditions=coppice-source',
  path.join(dir, 'apps/cli/src/main.ts'),
];
