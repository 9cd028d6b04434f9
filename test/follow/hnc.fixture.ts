import { CustomResourceDefinition, Namespace, Role, RoleBinding } from 'coppice/kube';
import { HierarchyConfiguration, hnc } from 'coppice/tenancy';

const { depthSuffix, included, inheritedFrom } = hnc.labels;

/** Takes, one at a time, the steps that HNC takes, so that a test can stop between any two. */
export class HncStandIn {
  #client;
  #parents = new Map();
  #children = new Map();
  #listing = Promise.resolve();

  constructor(client) {
    this.#client = client;
  }

  async install() {
    const openAPIV3Schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
    await this.#client.create({
      ...CustomResourceDefinition,
      metadata: { name: `hierarchyconfigurations.${hnc.group}` },
      spec: {
        group: hnc.group,
        scope: 'Namespaced',
        names: { kind: 'HierarchyConfiguration', plural: 'hierarchyconfigurations' },
        versions: [{ name: 'v1alpha2', served: true, storage: true, schema: { openAPIV3Schema } }],
      },
    });
  }

  /** All the steps that make a child, in HNC's order. */
  async add(parent, name) {
    await this.create(parent, name);
    await this.copyRights(name);
  }

  /** Makes the namespace and both ends of the link, but gives nobody rights in it. */
  async create(parent, name) {
    await this.#client.create({ ...Namespace, metadata: { name } });
    await this.setParent(name, parent);
    await this.label(name);
    await this.list(parent, name);
  }

  async setParent(name, parent) {
    this.#parents.set(name, parent);
    await this.#applyHierarchy(name, 'spec', parent ? { parent } : {});
  }

  async label(name, line = this.#line(name)) {
    const depths = line.map((it, depth) => [it + depthSuffix, String(depth)]);
    const labels = { [included]: 'true', ...Object.fromEntries(depths) };
    await this.#client.apply({ ...Namespace, metadata: { name, labels } });
  }

  /** Adds `name` to the parent's `status.children`, or takes it out. */
  list(parent, name, listed = true) {
    const children = this.#children.get(parent) ?? new Set();
    this.#children.set(parent, children);
    children[listed ? 'add' : 'delete'](name);
    const write = () => this.#applyHierarchy(parent, 'status', { children: [...children].sort() });
    return (this.#listing = this.#listing.then(write));
  }

  /**
   * What HNC writes as it starts, if it comes to each of `names` before that one's parent: it is
   * halted, with no children and no ancestors. The function that is returned puts all of it right.
   */
  async restart(names) {
    const conditions = [
      { type: 'ActivitiesHalted', status: 'True', reason: 'ParentMissing', message: 'no parent' },
    ];
    for (const name of names) {
      await this.#applyHierarchy(name, 'status', { conditions });
      await this.label(name, [name]);
    }
    return async () => {
      for (const name of names) {
        const children = [...(this.#children.get(name) ?? [])].sort();
        await this.#applyHierarchy(name, 'status', { children });
        await this.label(name);
      }
    };
  }

  async copyRights(name) {
    const root = this.#line(name).at(-1);
    for (const kind of [Role, RoleBinding]) {
      for (const source of (await this.#client.list(kind, { namespace: root })).items) {
        const labels = { [inheritedFrom]: root, 'app.kubernetes.io/managed-by': hnc.group };
        const metadata = { namespace: name, name: source.metadata.name, labels };
        await this.#client.create({ ...source, metadata });
      }
    }
  }

  /** The parent drops a child as soon as its deletion begins. */
  async delete(name) {
    await this.#client.delete({ ...Namespace, metadata: { name } });
    await this.list(this.#parents.get(name), name, false);
  }

  #line(name) {
    return name ? [name, ...this.#line(this.#parents.get(name))] : [];
  }

  #applyHierarchy(namespace, field, value) {
    const metadata = { namespace, name: hnc.hierarchyName };
    const object = { ...HierarchyConfiguration, metadata, [field]: value };
    return this.#client.apply(object, { fieldManager: field });
  }
}
