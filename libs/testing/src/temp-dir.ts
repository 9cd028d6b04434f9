import { spawn } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';

export interface TempDir extends AsyncDisposable {
  readonly path: string;
}

/** Makes a private directory, which is removed on disposal or when this process ends in any way. */
export function tempDir(): Promise<TempDir> {
  return tempDirIn(tmpdir());
}

/** `tempDir`, in a directory other than the system's. */
export async function tempDirIn(parent: string): Promise<TempDir> {
  const dir = await mkdtemp(path.join(parent, 'coppice-'));
  // This shell waits for its input to close, which happens when this process ends. It then sleeps,
  // so that the programs that write to the directory have died first.
  const cleaner = spawn('/bin/sh', ['-c', 'read _; sleep 1; rm -rf "$0"', dir], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  cleaner.unref();
  if (cleaner.stdin instanceof Socket) cleaner.stdin.unref();
  return {
    path: dir,
    async [Symbol.asyncDispose]() {
      await rm(dir, { recursive: true, force: true, maxRetries: 3 });
      cleaner.kill('SIGKILL');
    },
  };
}
