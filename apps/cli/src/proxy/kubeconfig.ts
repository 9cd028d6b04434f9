import { constants, existsSync } from 'node:fs';
import { access, realpath, stat } from 'node:fs/promises';
import path from 'node:path';
import { kubeconfigText, readTextFile } from '#base';
import { messageOf } from 'coppice/kube';
import { parseDocument } from 'yaml';
import { z } from 'zod';

const name = 'coppice-proxy';

/** A kubeconfig that reaches a gateway. It holds none of the caller's own credentials. */
export function kubeconfigFor(
  gateway: { url: string; ca: string; token: string },
  namespace: string,
): string {
  return kubeconfigText(gateway, { name, namespace });
}

const entries = z.array(z.object({ name: z.unknown() })).catch([]);
const kubeconfigSchema = z.object({ clusters: entries, users: entries, contexts: entries });

/**
 * The real path at which to write `file`. Rejects if it cannot be written, or if it is a kubeconfig
 * that the proxy did not write, whose credentials would be lost.
 */
export async function checkDestination(file: string): Promise<string> {
  try {
    const target = existsSync(file) ? await realpath(file) : path.resolve(file);
    await access(path.dirname(target), constants.W_OK);
    if (!existsSync(target)) return target;
    if (!(await stat(target)).isFile()) throw new Error('it is not a regular file');
    const { data = {} } = kubeconfigSchema.safeParse(
      parseDocument(await readTextFile(target)).toJS(),
    );
    const named = Object.values<{ name: unknown }[]>(data).flat();
    if (named.every((entry) => entry.name === name)) return target;
    throw new Error('it is a kubeconfig with entries of its own; choose another file');
  } catch (cause) {
    throw new Error(`cannot write the kubeconfig ${JSON.stringify(file)}: ${messageOf(cause)}`, {
      cause,
    });
  }
}
