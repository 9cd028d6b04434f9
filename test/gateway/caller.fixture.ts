import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { KubeClient, parseJson } from 'coppice/kube';
import { writeKubeconfig } from '../../libs/testing/src/control-plane/access.ts';

export const accepts = {
  protobuf: 'application/vnd.kubernetes.protobuf, */*',
  metadata: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1',
  table: 'application/json;as=Table;g=meta.k8s.io;v=v1,application/json',
};
export const streaming =
  'sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true';

/** A client of a gateway, which also gives answers as they are on the wire. */
export async function callerOf({ url, ca, token }, dir) {
  const kubeconfig = writeKubeconfig({ url, ca, token, dir });
  const client = await KubeClient.connect({ kubeconfig, env: {} });
  const open = (path, { method = 'GET', headers = {}, ...rest } = {}) =>
    client.forward({ method, path, headers, ...rest });
  return {
    client,
    kubeconfig,
    open,
    async send(path, options?) {
      const { status, headers, body } = await open(path, options);
      const raw = await text(body);
      const json = headers['content-type']?.includes('json') ? parseJson(raw) : undefined;
      return { status, headers, raw, json };
    },
    /** Collects a watch's events until it ends or is stopped. */
    async watch(path, options?) {
      const { status, headers, body } = await open(path, options);
      const events = [];
      createInterface({ input: body })
        .on('line', (line) => events.push(parseJson(line)))
        .on('error', () => undefined);
      return {
        status,
        headers,
        events,
        /** Each event but the bookmarks, as `TYPE name`. */
        changes: () =>
          events
            .filter(({ type }) => type !== 'BOOKMARK')
            .map(({ type, object }) => `${type} ${object.metadata.name ?? object.code}`),
        stop: () => body.destroy(),
      };
    },
    [Symbol.asyncDispose]: () => client[Symbol.asyncDispose](),
  };
}
