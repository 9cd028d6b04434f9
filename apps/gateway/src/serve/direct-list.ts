import { sizeOf, untilAborted } from '#base';
import { ApiError, ForbiddenError, type KubeObject, type Resource } from 'coppice/kube';
import pMap from 'p-map';
import { TableClient } from '../feeds/table-client.ts';
import { Encoder } from '../plan/encoder.ts';
import { isTable, type Query } from '../plan/query.ts';
import { Refusal } from '../plan/refusal.ts';
import type { Call } from './call.ts';
import type { Snapshot } from './paged-lists.ts';
import type { Services } from './services.ts';

/**
 * Lists each namespace now. The objects count against their tenants' shares until the call has ended,
 * and a namespace that does not fit is unreadable. Rejects with the first error if all are.
 */
export async function listFromServer(
  { client, views }: Services,
  { signal }: Call,
  resource: Resource,
  query: Query,
): Promise<Snapshot> {
  const { shares } = views.shown;
  const { form, labelSelector, fieldSelector } = query;
  const select = { labelSelector, fieldSelector, metadataOnly: form === 'metadata', signal };
  const tables = isTable(form) ? new TableClient(client, resource, query) : undefined;
  const ended = untilAborted(signal);
  const failures = new Map<string, Error>();
  const listIn = async (namespace: string) => {
    const objects: KubeObject[] = [];
    let charged = 0;
    const keep = (object: KubeObject) => {
      const bytes = sizeOf(object);
      if (!shares.hasRoom(namespace, bytes))
        throw new Refusal(
          'unreadable',
          `the tenant of "${namespace}" has no room for its ${resource.resource}`,
        );
      shares.add(namespace, bytes);
      charged += bytes;
      objects.push(object);
    };
    const refund = () => shares.add(namespace, -charged);
    try {
      await (tables ?? client).listEach<KubeObject>(resource, { ...select, namespace }, keep);
      void ended.then(refund);
      return objects;
    } catch (error) {
      refund();
      if (!concernsOneNamespace(error)) throw error;
      failures.set(namespace, error);
      return [];
    }
  };
  const namespaces = [...views.namespaces].sort();
  const lists = await pMap(namespaces, listIn, { concurrency: 16 });
  const [failure] = failures.values();
  if (failure && failures.size === namespaces.length) throw failure;
  return {
    objects: lists.flat(),
    version: '',
    encoder: new Encoder(resource, form, () => tables?.columns ?? []),
    unreadable: [...failures.keys()].sort(),
    isFromServer: true,
  };
}

function concernsOneNamespace(error: unknown): error is Error {
  if (error instanceof Refusal || error instanceof ForbiddenError) return true;
  return error instanceof ApiError && error.status >= 500;
}
