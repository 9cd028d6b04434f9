import { Cache } from 'coppice/cache';
import { KubeClient, Pod } from 'coppice/kube';

await using client = await KubeClient.connect();
await using cache = new Cache({ client, namespaces: ['team-a'] });

using pods = cache.watch(Pod, { labelSelector: 'app=web' });
using byNode = pods.index((pod) => (pod.spec?.nodeName ? [pod.spec.nodeName] : []));
using registration = pods.addEventHandler(({ type, object }) => {
  console.log(type, object.metadata.namespace, object.metadata.name);
});

cache.addNamespace('team-b'); // team-a sees no relist and no event.
await registration.synced({ namespace: 'team-b', signal: AbortSignal.timeout(10_000) });
console.log(pods.list({ namespace: 'team-b' }).length, byNode.get('node-1').length);
