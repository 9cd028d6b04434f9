import { existsSync, mkdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { findProgram } from 'coppice/testing';
import { appScript, nodeFlags } from '../installation.ts';

/** The directory through which people and scripts find a sandbox. One sandbox holds it at a time. */
export class SandboxDirectory implements Disposable {
  readonly logs: string;
  readonly bin: string;
  readonly kubeconfig: string;
  readonly #description: string;
  readonly #lock: string;

  /** Claims `dir`. It refuses to replace any file that a sandbox did not write. */
  constructor(dir: string) {
    this.logs = path.resolve(dir, 'sandbox-logs');
    this.bin = path.resolve(dir, 'sandbox-bin');
    this.kubeconfig = path.resolve(dir, 'kubeconfig');
    this.#description = path.resolve(dir, 'sandbox.json');
    this.#lock = path.resolve(dir, 'sandbox.pid');
    mkdirSync(dir, { recursive: true });

    if (existsSync(this.#lock)) {
      const holder = Number(readFileSync(this.#lock, 'utf8'));
      if (isRunning(holder)) {
        throw new Error(
          `a sandbox (process ${holder}) is using ${dir}; stop it or choose another --dir. ` +
            `If that process is no sandbox, delete ${this.#lock}`,
        );
      }
      this[Symbol.dispose]();
    }
    const foreign = [this.kubeconfig, this.#description, this.bin].find((file) => existsSync(file));
    if (foreign) throw new Error(`${foreign} would be overwritten; choose another --dir`);
    writeFileSync(this.#lock, `${process.pid}\n`, { flag: 'wx' });
    rmSync(this.logs, { recursive: true, force: true });
  }

  /** Puts kubectl, helm, valkey-cli and Coppice's own CLI in `bin`. */
  async linkPrograms(): Promise<void> {
    mkdirSync(this.bin);
    for (const name of ['kubectl', 'helm', 'valkey-cli'] as const) {
      symlinkSync(await findProgram(name), path.join(this.bin, name));
    }
    const command = [process.execPath, ...nodeFlags, appScript('cli')].map(shellWord).join(' ');
    for (const name of ['coppice', 'kubectl-coppice']) {
      writeFileSync(path.join(this.bin, name), `#!/bin/sh\nexec ${command} "$@"\n`, {
        mode: 0o755,
      });
    }
  }

  writeKubeconfig(from: string): void {
    writeWhole(this.kubeconfig, readFileSync(from, 'utf8'));
  }

  describe(description: object): void {
    writeWhole(this.#description, `${JSON.stringify(description, undefined, 2)}\n`);
  }

  /** Removes all but the logs. */
  [Symbol.dispose](): void {
    for (const file of [this.#description, this.kubeconfig, this.bin, this.#lock]) {
      rmSync(file, { recursive: true, force: true });
    }
  }
}

/** Quotes `text` for a POSIX shell, if it needs that. */
export function shellWord(text: string): string {
  return /^[\w./=:-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** A reader sees the old contents or the new, never a part. */
function writeWhole(file: string, text: string): void {
  writeFileSync(`${file}.${process.pid}`, text, { mode: 0o600 });
  renameSync(`${file}.${process.pid}`, file);
}

function isRunning(pid: number): boolean {
  try {
    return pid > 0 && pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
