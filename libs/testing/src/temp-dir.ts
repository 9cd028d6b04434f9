import { spawn } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';

export interface TempDir extends AsyncDisposable {
  readonly path: string;
}

/** Makes a private directory that goes when it is disposed of, or when this process ends in any way. */
export async function tempDir(): Promise<TempDir> {
  const dir = await mkdtemp(path.join(tmpdir(), 'coppice-'));
  // The pause lets the programs that write there die first.
  const sweeper = spawn('/bin/sh', ['-c', 'read _; sleep 1; rm -rf "$0"', dir], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  sweeper.unref();
  if (sweeper.stdin instanceof Socket) sweeper.stdin.unref();
  return {
    path: dir,
    async [Symbol.asyncDispose]() {
      await rm(dir, { recursive: true, force: true, maxRetries: 3 });
      sweeper.kill('SIGKILL');
    },
  };
}
