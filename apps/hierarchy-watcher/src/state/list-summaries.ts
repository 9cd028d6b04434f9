import type { KubeClient, SelectOptions } from 'coppice/kube';
import type { PropagatedResource } from '../plan/resources.ts';
import { summarize, type ObjectSummary, type SummarySettings } from '../plan/summary.ts';

/** Lists what is not watched, and keeps the summaries that pass `keep`, never the objects. */
export async function listSummaries(
  { client, settings }: { client: KubeClient; settings: SummarySettings },
  { resource }: PropagatedResource,
  options: SelectOptions & { namespace: string },
  keep: (summary: ObjectSummary) => boolean,
): Promise<ObjectSummary[]> {
  const summaries: ObjectSummary[] = [];
  await client.listEach(resource, options, (object) => {
    const summary = summarize(object, settings);
    if (keep(summary)) summaries.push(summary);
  });
  return summaries;
}
