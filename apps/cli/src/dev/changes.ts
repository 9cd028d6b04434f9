import { once } from 'node:events';
import path from 'node:path';
import { sleep, systemClock, Wakeup } from '#base';
import { watch } from 'chokidar';
import { messageOf } from 'coppice/kube';
import { say } from './say.ts';

/** Changes to a project's source files. */
export interface SourceChanges extends AsyncDisposable {
  /**
   * Waits for a change, which may have come since the last call, and gives the file that changed
   * last. Gives undefined once `signal` aborts.
   */
  next(signal: AbortSignal): Promise<string | undefined>;
}

/** An editor can write a file in steps, or several files at once. */
const settleMs = 100;

/**
 * Watches the code and the JSON below each of `dirs`, but not in `except`, in node_modules, or under
 * a name that starts with a dot.
 */
export async function watchSource(dirs: string[], except: string): Promise<SourceChanges> {
  const roots = [...new Set(dirs.map((dir) => path.resolve(dir)))];
  const watcher = watch(roots, {
    ignoreInitial: true,
    ignorePermissionErrors: true,
    ignored: [
      { path: path.resolve(except), recursive: true },
      (file) => !roots.includes(file) && /^(\.|node_modules$)/.test(path.basename(file)),
      (file, stats) => Boolean(stats?.isFile()) && !/\.([cm]?[jt]s|json)$/.test(file),
    ],
  });
  const wakeup = new Wakeup();
  let changed = '';
  for (const event of ['add', 'change', 'unlink'] as const) {
    watcher.on(event, (file: string) => {
      changed = path.relative('.', file);
      wakeup.wake();
    });
  }
  watcher.on('error', (error) => say(`Changes may be missed: ${messageOf(error)}`));
  await once(watcher, 'ready').catch(() => undefined);
  return {
    async next(signal) {
      await wakeup.wait({ signal });
      await sleep(systemClock, settleMs, signal);
      // What changed meanwhile is read now, and needs no restart of its own.
      wakeup.wake();
      return (await wakeup.wait({ signal })) ? changed : undefined;
    },
    [Symbol.asyncDispose]: () => watcher.close(),
  };
}
