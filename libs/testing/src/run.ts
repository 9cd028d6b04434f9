import { execFile } from 'node:child_process';
import path from 'node:path';
import { inheritedEnvironment } from './environment.ts';

export interface RunOptions {
  /** Standard input. */
  input?: string;
  /** Its environment. Only PATH, NODE_COMPILE_CACHE and Go's runtime settings are inherited. */
  env?: Readonly<Record<string, string | undefined>>;
  cwd?: string;
  signal?: AbortSignal;
}

/**
 * Runs a short command and resolves with its standard output. Rejects, quoting its error output, if
 * it cannot start, exits with a failure, takes over five minutes, or the signal aborts.
 */
export function run(
  command: string,
  args: readonly string[],
  { input, env, cwd, signal }: RunOptions = {},
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(
      command,
      args,
      {
        cwd,
        signal,
        env: { ...inheritedEnvironment(), ...env },
        maxBuffer: 2 ** 28,
        timeout: 300_000,
      },
      (cause, stdout, stderr) => {
        const message = stderr.trim() || stdout.trim() || cause?.message;
        if (cause)
          reject(new Error(`${path.basename(command)} failed: ${message ?? ''}`, { cause }));
        else resolve(stdout);
      },
    );
    // A command that ends without reading its input is judged by its exit status.
    child.stdin?.on('error', () => undefined).end(input);
  });
}
