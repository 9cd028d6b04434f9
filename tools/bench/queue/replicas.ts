import { fork } from 'node:child_process';
import { once } from 'node:events';

export type Task =
  | { role: 'operator'; name: string; env: Record<string, string> }
  | {
      role: 'worker';
      name: string;
      backend: { redisUrl: string } | { kubeconfig: string };
      concurrency: number;
      runMs: number;
      keys?: string[];
      /** Reports each start, and runs each key again and again. */
      again?: boolean;
    };

export interface Start {
  key: string;
  at: number;
  replica: number;
  /** Whether the key was taken back from a dead worker. */
  recovered: boolean;
}

export interface Replicas extends Disposable {
  /** The runs that have been reported so far. */
  readonly starts: Start[];
  kill(replica: number): void;
}

/** Milliseconds on a clock that all processes of the machine share. */
export const machineTime = () => Number(process.hrtime.bigint() / 1000n) / 1000;

/** Starts `count` processes with one task, and resolves once all are at work. */
export async function startReplicas(count: number, task: Task): Promise<Replicas> {
  const starts: Start[] = [];
  const script = new URL('replica.ts', import.meta.url);
  const children = Array.from({ length: count }, () => fork(script, [JSON.stringify(task)]));
  await Promise.all(
    children.map(async (child, replica) => {
      child.on('message', (message: Omit<Start, 'replica'> | 'ready') => {
        if (message === 'ready') child.emit('ready');
        else starts.push({ ...message, replica });
      });
      const ended = new AbortController();
      child.once('exit', () => ended.abort(new Error('a replica ended before it was ready')));
      await once(child, 'ready', { signal: ended.signal });
    }),
  );
  return {
    starts,
    kill: (replica) => children[replica]?.kill('SIGKILL'),
    [Symbol.dispose]() {
      for (const child of children) child.kill('SIGKILL');
    },
  };
}
