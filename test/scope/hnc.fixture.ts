import { Namespace, RoleBinding } from 'coppice/kube';
import { connectRedis } from 'coppice/redis';
import { HierarchyConfiguration, hnc, publishTree, type TreeNode } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { HncStandIn } from '../follow/hnc.fixture.ts';
import type { World } from './world.fixture.ts';

const depthLabels = (line) =>
  Object.fromEntries(line.map((name, depth) => [name + hnc.labels.depthSuffix, String(depth)]));

/**
 * Plays both an installed HNC and the publisher of the feed, each step apart, so that a test can
 * make the feed late or wrong. As in follow mode, the feed has no labels.
 */
export async function playHnc({ admin, sandbox }: World) {
  const redis = connectRedis(sandbox.redisUrls.platform);
  const nodes = new Map<string, TreeNode>([['tenants', { name: 'tenants' }]]);
  const lines = new Map([['tenants', ['tenants']]]);
  const target = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  const copyName = 'coppice-scope-controller';
  await admin.patch(target('tenants'), { metadata: { labels: depthLabels(['tenants']) } });

  await new HncStandIn(admin).install();
  await until('the CRD', () => admin.list(HierarchyConfiguration));
  const setParent = (namespace, parent) =>
    admin.apply({
      ...HierarchyConfiguration,
      metadata: { namespace, name: hnc.hierarchyName },
      spec: { parent },
    });

  let epoch = 0;
  let term = new AbortController();
  const publish = () =>
    publishTree(redis, { epoch: ++epoch, nodes: nodes.values(), signal: term.signal });
  let publisher = publish();
  const feed = {
    set(node: TreeNode) {
      nodes.set(node.name, node);
      publisher.set(node);
    },
    delete(name) {
      nodes.delete(name);
      publisher.delete(name);
    },
    stop: () => term.abort(),
    start() {
      term = new AbortController();
      publisher = publish();
    },
  };

  async function copyBinding(namespace) {
    const source = await admin.get(RoleBinding, { namespace: 'tenants', name: copyName });
    await admin.create({ ...source, metadata: { namespace, name: copyName } });
  }

  return {
    feed,
    copyBinding,
    setParent,
    /**
     * Leaves a namespace only its own tree label, as a starting HNC does, and takes `inherited`
     * labels off too. The function that is returned puts them back.
     */
    async halt(name, inherited: string[] = []) {
      const { labels } = (await admin.get(Namespace, { name })).metadata;
      const above = lines.get(name)!.slice(1);
      const keys = [...above.map((it) => it + hnc.labels.depthSuffix), ...inherited];
      const cut = Object.fromEntries(keys.map((key) => [key, null]));
      await admin.patch(target(name), { metadata: { labels: cut } });
      return () => admin.patch(target(name), { metadata: { labels } });
    },
    async add(name, parent = 'tenants', { labels = {}, copy = true } = {}) {
      lines.set(name, [name, ...lines.get(parent)!]);
      const metadata = { name, labels: { ...labels, ...depthLabels(lines.get(name)) } };
      await admin.create({ ...target(name), metadata });
      await setParent(name, parent);
      feed.set({ name, parent });
      if (copy) await copyBinding(name);
      return name;
    },
    /** Takes a namespace out of the trees, and tells the feed nothing. */
    async detach(name) {
      await setParent(name, undefined);
      const gone = lines.get(name)!.slice(1);
      const labels = Object.fromEntries(gone.map((it) => [it + hnc.labels.depthSuffix, null]));
      await admin.patch(target(name), { metadata: { labels } });
      await admin.delete(await admin.get(RoleBinding, { namespace: name, name: copyName }));
    },
    /** HNC drops a namespace from its parent's children as soon as it is terminating. */
    async remove(name) {
      await admin.delete(await admin.get(Namespace, { name }));
      feed.delete(name);
    },
    async close() {
      feed.stop();
      await redis[Symbol.asyncDispose]();
    },
  };
}
