import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { findProgram } from 'coppice/testing';
import { appScript, nodeFlags } from '../installation.ts';
import { replaceFile } from '../replace-file.ts';

/** The directory through which people and scripts find a sandbox. One sandbox uses it at a time. */
export class SandboxDirectory implements Disposable {
  readonly logs: string;
  readonly bin: string;
  readonly kubeconfig: string;
  readonly #infoFile: string;
  readonly #pidFile: string;

  /** Throws if another sandbox uses `dir`, or if a file that no sandbox wrote would be replaced. */
  constructor(dir: string) {
    this.logs = path.resolve(dir, 'sandbox-logs');
    this.bin = path.resolve(dir, 'sandbox-bin');
    this.kubeconfig = path.resolve(dir, 'kubeconfig');
    this.#infoFile = path.resolve(dir, 'sandbox.json');
    this.#pidFile = path.resolve(dir, 'sandbox.pid');
    mkdirSync(dir, { recursive: true });

    if (existsSync(this.#pidFile)) {
      const pid = Number(readFileSync(this.#pidFile, 'utf8'));
      if (isRunning(pid)) {
        throw new Error(
          `a sandbox (process ${pid}) is using ${dir}; stop it or choose another --dir. ` +
            `If that process is no sandbox, delete ${this.#pidFile}`,
        );
      }
      this[Symbol.dispose]();
    }
    const foreign = [this.kubeconfig, this.#infoFile, this.bin].find((file) => existsSync(file));
    if (foreign) throw new Error(`${foreign} would be overwritten; choose another --dir`);
    writeFileSync(this.#pidFile, `${process.pid}\n`, { flag: 'wx' });
    rmSync(this.logs, { recursive: true, force: true });
  }

  /** Puts kubectl, helm, valkey-cli and Coppice's own CLI in `bin`. */
  async linkPrograms(): Promise<void> {
    mkdirSync(this.bin);
    for (const name of ['kubectl', 'helm', 'valkey-cli'] as const) {
      symlinkSync(await findProgram(name), path.join(this.bin, name));
    }
    const command = [process.execPath, ...nodeFlags, appScript('cli')].map(shellQuote).join(' ');
    for (const name of ['coppice', 'kubectl-coppice']) {
      writeFileSync(path.join(this.bin, name), `#!/bin/sh\nexec ${command} "$@"\n`, {
        mode: 0o755,
      });
    }
  }

  writeKubeconfig(from: string): void {
    replaceFile(this.kubeconfig, readFileSync(from, 'utf8'));
  }

  /** Writes `sandbox.json`. */
  writeInfo(info: object): void {
    replaceFile(this.#infoFile, `${JSON.stringify(info, undefined, 2)}\n`);
  }

  /** Removes all but the logs. */
  [Symbol.dispose](): void {
    for (const file of [this.#infoFile, this.kubeconfig, this.bin, this.#pidFile]) {
      rmSync(file, { recursive: true, force: true });
    }
  }
}

/** Quotes `text` for a POSIX shell, if it needs that. */
export function shellQuote(text: string): string {
  return /^[\w./=:-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Whether another process has this id. */
export function isRunning(pid: number): boolean {
  try {
    return pid > 0 && pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
