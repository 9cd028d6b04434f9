import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { inheritedEnvironment } from './environment.ts';
import { until } from './until.ts';

export interface ProcessOptions {
  command: string;
  args?: readonly string[];
  /** What errors call it: the command's file name by default. */
  name?: string;
  /** Its environment. Only PATH, NODE_COMPILE_CACHE and Go's runtime settings are inherited. */
  env?: Readonly<Record<string, string | undefined>>;
  cwd?: string;
  /** Output is appended to this file. Without one, the last 4 MB are kept in memory. */
  logFile?: string;
  /** Is given the output as it comes, unless that goes to `logFile`. */
  onOutput?: (text: string) => void;
  /** Is told how it ended and what it last printed, if it ends without having been sent a signal. */
  onCrash?: (report: string) => void;
}

export interface ProcessExit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface RunningProcess extends AsyncDisposable {
  readonly pid: number;
  /** Resolves when it has ended. Never rejects. */
  readonly exited: Promise<ProcessExit>;
  readonly running: boolean;
  /** Standard output and standard error so far. */
  output(): string;
  /** Sends a signal, such as SIGSTOP. It does nothing once the process has ended. */
  kill(signal: NodeJS.Signals): void;
  /** Sends `signal` (SIGTERM), then SIGKILL after `graceMs` (10 s), and waits for the end. */
  stop(signal?: NodeJS.Signals, graceMs?: number): Promise<ProcessExit>;
  /** Polls `check` until it gives a truthy value. Rejects, quoting the output, if the process ends. */
  until<T>(
    what: string,
    check: () => T | Promise<T>,
    signal?: AbortSignal,
  ): Promise<NonNullable<T>>;
}

// A shell script. The program replaces the shell, and so leads its process group. A subshell blocks
// on a pipe from this process, which the kernel closes however this process ends, and then kills
// the whole group.
const killWithParent = '(read _ <&3; kill -s KILL -- -$$) >/dev/null 2>&1 & exec "$@" 3<&-';
const maxBufferedOutput = 4_000_000;

/**
 * Starts a program that cannot outlive this process, even if this one is killed with SIGKILL.
 * Disposing of the result kills it. Throws if `cwd` or `logFile` cannot be used. A command that
 * does not exist shows as an exit with status 127.
 */
export function startProcess(options: ProcessOptions): RunningProcess {
  const { command, args = [], name = path.basename(command), cwd, logFile } = options;
  const env = { ...inheritedEnvironment(), ...options.env };
  const log = logFile === undefined ? 'pipe' : openSync(logFile, 'a');
  const child = spawn('/bin/sh', ['-c', killWithParent, name, command, ...args], {
    cwd,
    env,
    detached: true,
    stdio: ['ignore', log, log, 'pipe'],
  });
  if (log !== 'pipe') closeSync(log);
  // A failure to spawn is also reported as an event, after the throw below.
  child.on('error', () => undefined);
  const { pid } = child;
  if (pid === undefined) throw new Error(`cannot start ${name}${cwd ? ` in ${cwd}` : ''}`);

  let buffered = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text: string) => {
      options.onOutput?.(text);
      buffered += text;
      if (buffered.length > 2 * maxBufferedOutput) buffered = buffered.slice(-maxBufferedOutput);
    });
  }
  const output = () => (logFile === undefined ? buffered : readFileSync(logFile, 'utf8'));
  const lastOutput = () => `The last output of ${name}:\n${lastWords(output())}`;

  let exit: ProcessExit | undefined;
  const ending = () => exit && `${name} ended with ${exit.signal ?? `status ${exit.code ?? 0}`}`;
  child.once('exit', () => child.stdio[3]?.destroy());
  const exited = new Promise<ProcessExit>((resolve) => {
    child.once('close', (code, signal) => resolve((exit = { code, signal })));
  });
  child.once('close', () => {
    if (!child.killed) options.onCrash?.(`${ending() ?? name}. ${lastOutput()}`);
  });

  async function stop(signal: NodeJS.Signals = 'SIGTERM', graceMs = 10_000) {
    child.kill(signal);
    child.kill('SIGCONT');
    const timer = setTimeout(() => child.kill('SIGKILL'), graceMs);
    return exited.finally(() => clearTimeout(timer));
  }

  return {
    pid,
    exited,
    get running() {
      return exit === undefined;
    },
    output,
    kill: (signal) => void child.kill(signal),
    stop,
    until: (what, check, signal) =>
      until(what, check, { signal, hopeless: ending, detail: lastOutput }),
    async [Symbol.asyncDispose]() {
      await stop('SIGKILL');
    },
  };
}

/** The last 20 lines. A Go program that crashes gives the cause first, and then thousands of lines. */
function lastWords(output: string): string {
  const lines = output.trimEnd().split('\n');
  const cause = lines.findLastIndex((line) => /^(panic|fatal error): /.test(line));
  return (cause < 0 ? lines.slice(-20) : lines.slice(cause, cause + 40)).join('\n');
}
