import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap, KubeClient, NotFoundError, RoleBinding } from 'coppice/kube';
import { until } from 'coppice/testing';
import { addSubnamespace, Anchor, applyBundle } from '../e2e/tenant.fixture.ts';

/** Tenants delete only the namespaces that this matches. */
export const scratchNamespace = /-scratch-\d+$/;

const changeGapMs = 300;
const maxLastingNamespaces = 8;

/** A tenant, who has the role `admin` in its own tree and no other right, and what it expects. */
export class Tenant {
  /** The value that the Bundle `app` must have, for each namespace of the tree that has one. */
  bundles = new Map();
  /** The value of the ConfigMap `shared`, which is copied down from the top of the tree. */
  shared;
  /** How many changes the API server has accepted. */
  changes = 0;
  #scratch;

  /** Has the cluster's admin create the tenant `name` and let its owner in. */
  static async create(plane, name) {
    await addSubnamespace(plane.client, 'tenants', name);
    const { kubeconfig } = await plane.serviceAccount(name, 'owner');
    await until(`the owner of ${name}`, () =>
      plane.client.create({
        ...RoleBinding,
        metadata: { namespace: name, name: 'owner' },
        roleRef: { kind: 'ClusterRole', name: 'admin' },
        subjects: [{ kind: 'ServiceAccount', namespace: name, name: 'owner' }],
      }),
    );
    return new Tenant(name, await KubeClient.connect({ kubeconfig }));
  }

  constructor(name, client) {
    this.name = name;
    this.client = client;
  }

  /** Applies an object. It tries again while its rights, or the webhook, are on their way. */
  apply(object) {
    const { kind, metadata } = object;
    return until(`${kind} ${metadata.namespace}/${metadata.name} to be accepted`, () =>
      this.client.apply(object),
    );
  }

  /** Adds a subnamespace with a Bundle in it. */
  async addNamespace(parent, name) {
    await addSubnamespace(this.client, parent, name);
    await this.writeBundle(name);
  }

  async writeBundle(namespace) {
    const value = String(++this.changes);
    await until(`the Bundle in ${namespace} to be accepted`, () =>
      applyBundle(this.client, { namespace, name: 'app' }, { value }),
    );
    this.bundles.set(namespace, value);
  }

  async writeShared() {
    const value = String(++this.changes);
    const annotations = { 'propagate.hnc.x-k8s.io/all': 'true' };
    const metadata = { namespace: this.name, name: 'shared', annotations };
    await this.apply({ ...ConfigMap, metadata, data: { value } });
    this.shared = value;
  }

  /** Changes Bundles and source objects, and adds and deletes subnamespaces, until `signal` aborts. */
  async keepChanging(signal) {
    const actions = [
      (round) => this.writeBundle([...this.bundles.keys()][round % this.bundles.size]),
      () => this.writeShared(),
      (round) => this.#replaceScratch(`${this.name}-scratch-${round}`),
      (round) => this.writeBundle([...this.bundles.keys()].at(-1 - (round % 2))),
      (round) =>
        this.bundles.size < maxLastingNamespaces && round % 3 === 0
          ? this.addNamespace(`${this.name}-dev`, `${this.name}-new-${round}`)
          : this.writeShared(),
    ];
    for (let step = 0; !signal.aborted; step++) {
      await actions[step % actions.length](Math.floor(step / actions.length));
      await sleep(changeGapMs);
    }
  }

  async #replaceScratch(next) {
    const name = this.#scratch;
    if (name) {
      this.bundles.delete(name);
      await until(`the deletion of ${name} to be accepted`, () =>
        this.client.delete({ ...Anchor, metadata: { namespace: this.name, name } }).then(
          () => true,
          (error) => error instanceof NotFoundError || Promise.reject(error),
        ),
      );
    }
    await this.addNamespace(this.name, (this.#scratch = next));
  }

  [Symbol.asyncDispose]() {
    return this.client[Symbol.asyncDispose]();
  }
}
