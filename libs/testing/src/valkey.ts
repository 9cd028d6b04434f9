import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import path from 'node:path';
import { freePort, loopback } from './port.ts';
import { startProcess, type RunningProcess } from './process.ts';
import { findProgram } from './programs/index.js';
import { tempDir } from './temp-dir.ts';

export interface ValkeyOptions {
  /** More arguments for valkey-server. They override the defaults, which save nothing to disk. */
  args?: readonly string[];
  port?: number;
  /** The text of a configuration file. Sentinel needs one, with `--sentinel` in `args`. */
  config?: string;
  logFile?: string;
}

export interface Valkey extends AsyncDisposable {
  /** With no user or password. */
  readonly url: string;
  readonly port: number;
  /** Changes with each start. */
  readonly pid: number;
  /** Kills the server, as a crash would. */
  stop(): Promise<void>;
  /** Starts it again on the same port: empty, unless `args` turned persistence on. */
  start(): Promise<void>;
  /** What the server has logged since it last started. */
  output(): string;
}

/** Starts a real Valkey on a loopback port, and resolves once it takes connections. */
export async function startValkey(options: ValkeyOptions = {}): Promise<Valkey> {
  await using stack = new AsyncDisposableStack();
  const command = await findProgram('valkey-server');
  const port = options.port ?? (await freePort());
  const dir = stack.use(await tempDir());
  const file = path.join(dir.path, 'valkey.conf');
  await writeFile(file, `bind ${loopback}\nport ${port}\n${options.config ?? ''}\n`);
  const isSentinel = options.args?.includes('--sentinel');
  const args = [file, ...(isSentinel ? [] : ['--save', '']), ...(options.args ?? [])];

  const launch = () => startProcess({ command, args, cwd: dir.path, logFile: options.logFile });
  const listening = (server: RunningProcess) => server.until('Valkey', () => accepts(port));
  let server = launch();
  stack.defer(() => server[Symbol.asyncDispose]());
  await listening(server);

  const owned = stack.move();
  return {
    url: `redis://${loopback}:${port}`,
    port,
    get pid() {
      return server.pid;
    },
    stop: async () => server[Symbol.asyncDispose](),
    async start() {
      if (!server.running) server = launch();
      await listening(server);
    },
    output: () => server.output(),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function accepts(port: number): Promise<boolean> {
  const socket = connect(port, loopback);
  await once(socket, 'connect').finally(() => socket.destroy());
  return true;
}
