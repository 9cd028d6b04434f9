import { basePath } from '#base';
import type { Resource } from 'coppice/kube';
import { isTable, type Selection } from '../plan/query.ts';

/** The path, query and headers with which the API server is asked for a selection in one namespace. */
export function collectionRequest(resource: Resource, selection: Selection, namespace: string) {
  const { form, labelSelector, fieldSelector } = selection;
  const as = isTable(form) ? 'Table' : 'PartialObjectMetadataList';
  return {
    path: `${basePath(resource)}/namespaces/${namespace}/${resource.resource}`,
    query: {
      ...(labelSelector && { labelSelector }),
      ...(fieldSelector && { fieldSelector }),
      ...(form === 'full-table' && { includeObject: 'Object' }),
    },
    headers: {
      accept: `application/json${form === 'object' ? '' : `;as=${as};g=meta.k8s.io;v=v1`}`,
    },
  };
}
