import { ignoring } from '#base';
import { ConfigMap, NotFoundError } from 'coppice/kube';
import { until } from 'coppice/testing';
import { addSubnamespace, Anchor, applyBundle, Bundle } from '../e2e/tenant.fixture.ts';

export const tenants = ['north', 'east', 'south', 'west'];
export const scope = {
  apiVersion: 'coppice.dev/v1alpha1',
  kind: 'OperatorScope',
  metadata: { namespace: 'bundles-system', name: 'bundles' },
};
const maxNamespaces = 30;

/** Deletes the object whatever faults come meanwhile. */
export const deleteObject = (client, object) =>
  until(`the deletion of ${object.kind} ${object.metadata.name}`, async () => {
    await client.delete(object).catch(ignoring(NotFoundError));
    return true;
  });

/** Changes the cluster at random, and keeps a model of what it should then contain. */
export class Churn {
  /** Each namespace by name, with its parent, its tenant, and its Bundle's value if it has one. */
  model = new Map();
  /** The tenants that are in the operator's scope. */
  subtrees = tenants;
  /** The namespaces of a tenant that is always in scope, and whose contents are not modelled. */
  others = [];
  changes = 0;
  #scopeListeners = [];
  #client;
  #pick;

  constructor(client, pick) {
    this.#client = client;
    this.#pick = pick;
  }

  async begin() {
    for (const tenant of tenants) await this.#add(tenant, { parent: 'tenants', tenant });
  }

  async step({ keepScope }) {
    const [namespace, node] = this.#pick([...this.model]);
    const bundle = { namespace, name: 'soak' };
    const isLeaf = ![...this.model.values()].some(({ parent }) => parent === namespace);
    const action = this.#pick([
      'add',
      'add',
      'remove',
      'remove',
      'write',
      'write',
      'write',
      'drift',
      'scope',
    ]);
    const id = ++this.changes;
    if (action === 'add' && this.model.size < maxNamespaces && node.depth < 4) {
      const { tenant, depth } = node;
      await this.#add(`${tenant}-${id}`, { parent: namespace, tenant, depth: depth + 1 });
    } else if (action === 'remove' && isLeaf && namespace !== node.tenant) {
      this.model.delete(namespace);
      await deleteObject(this.#client, {
        ...Anchor,
        metadata: { namespace: node.parent, name: namespace },
      });
    } else if (action === 'drift') {
      await deleteObject(this.#client, { ...ConfigMap, metadata: bundle });
    } else if (action === 'scope' && !keepScope) {
      await this.leaveOneOut();
    } else {
      node.value = String(id);
      await until('a write', () => applyBundle(this.#client, bundle, { value: node.value }));
    }
  }

  async leaveOneOut() {
    const left = this.#pick(tenants);
    await this.setScope(tenants.filter((tenant) => tenant !== left));
  }

  async setScope(subtrees) {
    const spec = { subtrees: [...subtrees, ...this.others.slice(0, 1)] };
    await until('a change of scope', () => this.#client.patch(scope, { spec }));
    for (const listener of this.#scopeListeners) await listener(subtrees);
    this.subtrees = subtrees;
  }

  onScope(listener) {
    this.#scopeListeners.push(listener);
  }

  namespacesOf(tenant) {
    return [...this.model].filter(([, node]) => node.tenant === tenant).map(([name]) => name);
  }

  async dropBundlesOf(tenant) {
    for (const [namespace, node] of this.model) {
      if (node.tenant !== tenant) continue;
      node.value = undefined;
      await deleteObject(this.#client, { ...Bundle, metadata: { namespace, name: 'soak' } });
    }
  }

  async #add(name, node) {
    await addSubnamespace(this.#client, node.parent, name);
    this.model.set(name, { depth: 1, ...node });
  }
}
