import { parseKey, type KubeClient } from 'coppice/kube';
import type { RunRecord } from 'coppice/workqueue';
import * as z from 'zod';

/** A key that keeps being queued because of what it writes. */
export interface LoopReport {
  type: 'own-writes' | 'fight';
  /** Such as `ConfigMap team-a/settings`. */
  object: string;
  /** For a fight: the field managers that the object records, the latest first. */
  writers?: string[];
}

/** The operator also forgets a loop after this long. */
const endedAfterMs = 300_000;

const managedFields = z.array(z.object({ manager: z.string(), time: z.string().default('') }));

/** The loop that the operator has noted in one of `runs`, if that was lately. */
export async function findLoop(
  client: KubeClient,
  runs: readonly RunRecord[],
  now: number,
): Promise<LoopReport | undefined> {
  const { loop, loopObject = '' } =
    runs.find(({ notes, startedAt }) => notes?.loop && now - startedAt < endedAfterMs)?.notes ?? {};
  const [, apiVersion = '', kind = '', key = ''] = /^(\S+)\/(\w+) (.*)$/s.exec(loopObject) ?? [];
  const object = `${kind} ${key}`;
  if (loop === 'own-writes') return { type: loop, object };
  if (loop !== 'fight') return undefined;
  // The caller may have no right to the object, and the fight is worth reporting all the same.
  const found = await client
    .find({ apiVersion, kind }, parseKey(key), { metadataOnly: true })
    .catch(() => undefined);
  const entries = managedFields.safeParse(found?.metadata.managedFields).data ?? [];
  const latestFirst = entries.toSorted((a, b) => b.time.localeCompare(a.time));
  return { type: loop, object, writers: [...new Set(latestFirst.map((it) => it.manager))] };
}
