import { setImmediate } from 'node:timers/promises';
import type { Cache, Informer, Registration, StreamState } from 'coppice/cache';
import type { KubeClient, KubeObject, Resource } from 'coppice/kube';
import { isTable, type Selection } from '../plan/query.ts';
import type { Feed, FeedListener, Revision } from './feed.ts';

interface InformerFeedOptions {
  client: KubeClient;
  /** Its scope is the whole cluster. The feed names its own namespaces. */
  cache: Cache;
  resource: Resource;
  selection: Selection;
}

/** The objects of a namespaced kind, from the cache. The API server applies the selectors. */
export class InformerFeed implements Feed {
  readonly #options: InformerFeedOptions;
  readonly #informer: Informer<KubeObject>;
  readonly #registration: Registration;

  constructor(options: InformerFeedOptions, listener: FeedListener) {
    const { form, labelSelector, fieldSelector } = options.selection;
    this.#options = options;
    this.#informer = options.cache.watch<KubeObject>(options.resource, {
      client: options.client,
      namespaces: [],
      labelSelector,
      fieldSelector,
      metadataOnly: form === 'metadata',
      keepManagedFields: true,
      // With a transform, the cache does not expect a row to equal the object that it stands for.
      transform: isTable(form) ? (row) => row : undefined,
    });
    this.#registration = this.#informer.addEventHandler(({ type, object, version }) => {
      const { namespace = '' } = object.metadata;
      if (type === 'evict' && this.#informer.state(namespace) === undefined) return;
      const isPresent = type === 'add' || type === 'update';
      listener.onEvent({ type: isPresent ? 'put' : type, namespace, object, version });
    });
    this.#informer.onStateChange((namespace, state) => {
      if (state === 'kind-missing') listener.onKindGone();
      if (namespace === undefined) return;
      if (state !== 'synced' || this.#registration.hasSynced(namespace))
        listener.onState(namespace);
      else void this.#whenDelivered(namespace).then(() => listener.onState(namespace));
    });
  }

  add(namespace: string): void {
    this.#informer.addNamespace(namespace);
  }

  remove(namespace: string): void {
    this.#informer.removeNamespace(namespace);
  }

  state(namespace: string): StreamState {
    const state = this.#informer.state(namespace) ?? 'syncing';
    return state === 'synced' && !this.#registration.hasSynced(namespace) ? 'syncing' : state;
  }

  version(namespace: string): string {
    return this.#informer.version(namespace);
  }

  async read(namespace: string, signal: AbortSignal) {
    const { client, resource, selection } = this.#options;
    const { labelSelector, fieldSelector } = selection;
    const options = { namespace, labelSelector, fieldSelector, metadataOnly: true, signal };
    const items: Revision[] = [];
    // A tenant's metadata can be more than the heap holds, so only these two fields are kept.
    const list = await client.listEach<KubeObject>(resource, options, ({ metadata }) => {
      items.push({ name: metadata.name, resourceVersion: metadata.resourceVersion });
    });
    return { items, version: list.resourceVersion };
  }

  [Symbol.dispose](): void {
    this.#informer[Symbol.dispose]();
  }

  /** The cache hands a long list to its handlers in pieces, with a turn of the event loop between. */
  async #whenDelivered(namespace: string): Promise<void> {
    while (this.#informer.state(namespace) === 'synced' && !this.#registration.hasSynced(namespace))
      await setImmediate();
  }
}
