import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { z } from 'zod';
import { isRunning } from '../sandbox/directory.ts';

const infoSchema = z.object({
  root: z.string(),
  binDir: z.string(),
  chart: z.string(),
  apiServer: z.object({
    url: z.string().regex(/^https:\/\/127\.0\.0\.1:\d+$/),
    ca: z.string().min(1),
    token: z.string().min(1),
  }),
  prometheusUrl: z.string(),
  prometheusTargets: z.string(),
});

/** What `coppice dev` needs of sandbox.json. */
export type SandboxInfo = z.infer<typeof infoSchema>;

/** The process of the sandbox that is starting or running in `dir`, if there is one. */
export function sandboxPid(dir: string): number | undefined {
  const file = path.join(dir, 'sandbox.pid');
  const pid = existsSync(file) ? Number(readFileSync(file, 'utf8')) : 0;
  return isRunning(pid) ? pid : undefined;
}

/** Whether a sandbox has written sandbox.json, and is still running. */
export function isSandboxReady(dir: string): boolean {
  // A new sandbox deletes a dead one's files before it writes its own id, so the order matters.
  return sandboxPid(dir) !== undefined && existsSync(path.join(dir, 'sandbox.json'));
}

/** Throws if the file is not as this version's sandbox writes it. */
export function readSandboxInfo(dir: string): SandboxInfo {
  const file = path.join(dir, 'sandbox.json');
  const { data } = infoSchema.safeParse(JSON.parse(readFileSync(file, 'utf8')));
  if (data) return data;
  throw new Error(
    `${file} is not from a sandbox of this version; stop that one, or give another --sandbox`,
  );
}

/** The directory of the sandbox that KUBECONFIG belongs to, if one is running, and otherwise `.sandbox`. */
export function defaultSandboxDir({ KUBECONFIG }: NodeJS.ProcessEnv): string {
  const dir = KUBECONFIG && path.dirname(KUBECONFIG);
  return dir && sandboxPid(dir) ? dir : '.sandbox';
}
