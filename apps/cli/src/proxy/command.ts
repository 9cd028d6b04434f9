import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { asText } from '../output.ts';

/** How a process should end. */
export interface Exit {
  code: number;
  /** The signal to die of. Where Node cannot, `code` is what a shell would report. */
  signal?: NodeJS.Signals;
}

const forwarded = ['SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'] as const;

/** Node gives these their default action. It ignores SIGPIPE, and SIGUSR1 starts its debugger. */
const fatal: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL'];

/**
 * Runs a command on this process's standard streams, passes signals on to it, and resolves with how
 * it ended. As in a shell, one that is not found gives 127, and one that cannot be run 126. It gets
 * SIGTERM if `signal` aborts. Never rejects.
 */
export async function runCommand(
  program: string,
  args: string[],
  { env, signal }: { env: NodeJS.ProcessEnv; signal: AbortSignal },
): Promise<Exit> {
  const child = spawn(program, args, { env, stdio: 'inherit' });
  // A terminal sends these to both processes, and many programs take a second one as "quit now".
  const fromTerminal: string[] = [0, 1, 2].some(isatty) ? ['SIGINT', 'SIGQUIT'] : [];
  const forward = (name: NodeJS.Signals) => fromTerminal.includes(name) || child.kill(name);
  const stop = () => child.kill();
  for (const name of forwarded) process.on(name, forward);
  signal.addEventListener('abort', stop);
  const exit = await new Promise<Exit>((resolve) => {
    child.on('error', ({ code = '' }: NodeJS.ErrnoException) => {
      if (child.pid !== undefined) return;
      const why = code === 'ENOENT' ? 'it is not found' : code;
      console.error(`coppice: cannot run "${asText(program)}": ${why}`);
      resolve({ code: code === 'ENOENT' ? 127 : 126 });
    });
    child.on('exit', (code, name) => {
      if (name === null) resolve({ code: code ?? 1 });
      else
        resolve({ code: 128 + constants.signals[name], signal: fatal.find((it) => it === name) });
    });
  });
  for (const name of forwarded) process.off(name, forward);
  signal.removeEventListener('abort', stop);
  return exit;
}
