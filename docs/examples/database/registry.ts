import { Observers } from 'coppice/sources';
import { z } from 'zod';
import { Database } from './kinds.ts';

const registry = process.env.REGISTRY_URL ?? 'http://127.0.0.1:18700';
export const urlOf = ({ metadata: { namespace = '', name } }: Database) =>
  `${registry}/db/${namespace}/${name}`;

export async function register(method: 'PUT' | 'DELETE', db: Database, signal: AbortSignal) {
  const { ok, status } = await fetch(urlOf(db), { method, signal });
  if (!ok && (method === 'PUT' || status !== 404)) throw new Error(`the registry said ${status}`);
}

export const leaders = new Observers({
  name: 'db.leaders',
  kind: Database,
  run: async ({ url }: { url: string }, { signal }) =>
    z.object({ leader: z.string() }).parse(await (await fetch(url, { signal })).json()),
});
