import { ignoring } from '#base';
import { createTelemetry } from 'coppice/telemetry';
import { Discovery, type Resource } from './discovery.ts';
import { NotFoundError } from './errors.ts';
import type { KindRef, Writable } from './kind.ts';
import { ListBuffer } from './list-buffer.ts';
import { locate } from './locate.ts';
import type { KubeObject, ObjectName, Unstructured } from './object.ts';
import type {
  ApplyOptions,
  ConnectOptions,
  CreateOptions,
  DeleteOptions,
  ForwardRequest,
  ForwardResponse,
  GetOptions,
  ListOptions,
  ObjectList,
  PatchOptions,
  RawRequest,
  RequestHooks,
  WatchEvent,
  WatchRequest,
  WriteOptions,
} from './options.ts';
import { applyOwned, createOwned } from './owner.ts';
import { Rest } from './rest.ts';
import { loadKubeconfig } from './transport/kubeconfig.ts';
import { Transport } from './transport/transport.ts';

const patchTypes = {
  merge: 'application/merge-patch+json',
  json: 'application/json-patch+json',
  strategic: 'application/strategic-merge-patch+json',
};

/**
 * Reads and writes any kind as raw JSON, so no field is ever lost, and an integer too large for a
 * number is a `bigint` (see `parseJson`). A refusal is an `ApiError` or one of its subclasses. A
 * request is repeated only when that is safe: after Retry-After, after a renewed credential or a
 * refused stream, and once for a read whose connection failed.
 */
export class KubeClient implements AsyncDisposable {
  readonly #rest: Rest;
  readonly #isView: boolean;

  /** Reads the kubeconfig. Connections are opened when first needed. Rejects if it is invalid. */
  static async connect(options: ConnectOptions = {}): Promise<KubeClient> {
    const { fieldManager = 'coppice' } = options;
    const telemetry = createTelemetry(options.telemetry);
    const target = await loadKubeconfig(options);
    const transport = new Transport(target, { ...options, telemetry, userAgent: fieldManager });
    const discovery = new Discovery(
      (path) => transport.send({ action: `discover ${path}`, method: 'GET', path, signals: [] }),
      telemetry.clock,
    );
    return new KubeClient(new Rest({ transport, discovery, fieldManager }, []));
  }

  /** Makes a view of `base`. A subclass can put a cache in front of the reads. */
  protected constructor(base: KubeClient, hooks?: RequestHooks);
  /** @internal */
  protected constructor(rest: Rest);
  protected constructor(base: KubeClient | Rest, hooks: RequestHooks = {}) {
    this.#isView = base instanceof KubeClient;
    this.#rest = base instanceof KubeClient ? base.#rest.with(hooks) : base;
  }

  /** The API server's URL. */
  get server(): string {
    return this.#rest.connection.transport.server;
  }

  /** The namespace of the kubeconfig's context, or of the pod. No request defaults to it. */
  get namespace(): string {
    return this.#rest.connection.transport.namespace;
  }

  /** Who the server records as the owner of the fields that this client writes. */
  get fieldManager(): string {
    return this.#rest.connection.fieldManager;
  }

  /** `resolve` rejects with `UnknownKindError` if the server does not serve the kind now. */
  get discovery(): { resolve(ref: KindRef<KubeObject>): Promise<Resource> } {
    return this.#rest.connection.discovery;
  }

  /** A client on the same connections that adds `hooks` to these. Its reads go to the server. */
  with(hooks: RequestHooks): KubeClient {
    return new KubeClient(this, hooks);
  }

  /** Rejects with `NotFoundError` if there is no such object. */
  get<T extends KubeObject = Unstructured>(
    kind: KindRef<T>,
    name: ObjectName,
    options: GetOptions = {},
  ): Promise<T> {
    return this.#rest.get(kind, name, options);
  }

  /** Like `get`, but gives `undefined` for an object that is known not to exist. */
  async find<T extends KubeObject = Unstructured>(
    kind: KindRef<T>,
    name: ObjectName,
    options?: GetOptions,
  ): Promise<T | undefined> {
    return this.get(kind, name, options).catch(ignoring(NotFoundError));
  }

  /**
   * Fetches every page of one consistent list. It gives all of it or fails. On a reconcile's or a
   * webhook's client the lists under way may take a quarter of the heap for one tenant, and half for
   * all. Past that the tenant with the most has its largest rejected with `ListTooLargeError`.
   * `listEach` has no limit.
   */
  async list<T extends KubeObject = Unstructured>(
    kind: KindRef<T>,
    options: ListOptions = {},
  ): Promise<ObjectList<T>> {
    const { tenant } = this.#rest;
    if (tenant === undefined) {
      const items: T[] = [];
      const { resourceVersion } = await this.#rest.listEach(kind, options, (it) => items.push(it));
      return { items, resourceVersion };
    }
    const resource = await this.discovery.resolve(kind);
    const { action } = locate('list', resource, { namespace: options.namespace });
    using buffer = new ListBuffer<T>(action, tenant);
    const { resourceVersion } = await this.#rest.listEach(kind, options, (it) => buffer.add(it));
    return { items: buffer.items(), resourceVersion };
  }

  /**
   * Like `list`, but hands each item to `visit` as it arrives and keeps none, so a list of any size
   * needs only a few megabytes. It always asks the server. If `visit` returns a promise, the next
   * item waits for it; a page must still be read within the request's time limit. It rejects with
   * what `visit` throws, and can reject after some items were visited: the list is then incomplete.
   */
  listEach<T extends KubeObject = Unstructured>(
    kind: KindRef<T>,
    options: ListOptions,
    visit: (item: T) => unknown,
  ): Promise<{ resourceVersion: string }> {
    return this.#rest.listEach(kind, options, visit);
  }

  /** One watch request: it ends within 10 minutes and is not resumed. A `Cache` keeps one going. */
  watch<T extends KubeObject = Unstructured>(
    kind: KindRef<T>,
    request: WatchRequest,
  ): AsyncIterable<WatchEvent<T>> {
    return this.#rest.watch(kind, request);
  }

  /**
   * Rejects with `AlreadyExistsError` if the name is taken, and with `OwnershipError` if the `owner`
   * has been deleted since it was read.
   */
  create<T extends KubeObject>(
    manifest: Writable<T>,
    { owner, ...options }: CreateOptions = {},
  ): Promise<T> {
    const object = manifest as T;
    if (owner) return createOwned(this, object, { ...options, owner });
    return this.#rest.write(object, { verb: 'create', method: 'POST' }, options);
  }

  /** Replaces the object. Rejects with `ConflictError` if it has a resource version that is out of date. */
  update<T extends KubeObject>(object: Writable<T>, options: WriteOptions = {}): Promise<T> {
    return this.#rest.write(object as T, { verb: 'update', method: 'PUT' }, options);
  }

  /** Like `update`, for the status subresource. */
  updateStatus<T extends KubeObject>(object: Writable<T>, options: WriteOptions = {}): Promise<T> {
    return this.update(object, { ...options, subresource: 'status' });
  }

  /**
   * Server-side apply: creates or changes the object, and drops fields that were applied before.
   * With an `owner`, it rejects with `OwnershipError` if the object exists and is not that owner's,
   * or if it would give the object an owner that has been deleted since it was read.
   */
  apply<T extends KubeObject>(
    manifest: Writable<T>,
    { owner, ...given }: ApplyOptions = {},
  ): Promise<T> {
    const object = manifest as T;
    if (owner) return applyOwned(this, object, { ...given, owner });
    const { force = true, createOnly, ...options } = given;
    const { managedFields, ...metadata } = object.metadata;
    // No object has this version, and the server ignores the one given for an object that it creates.
    if (createOnly) metadata.resourceVersion = '1';
    const type = 'application/apply-patch+yaml';
    return this.#rest.write(
      { ...object, metadata },
      { verb: 'apply', method: 'PATCH', type, query: { force } },
      options,
    );
  }

  /** Like `apply`, for the status subresource. */
  applyStatus<T extends KubeObject>(
    object: Writable<T>,
    options: Omit<ApplyOptions, 'owner' | 'adopt'> = {},
  ): Promise<T> {
    return this.apply(object, { ...options, subresource: 'status' });
  }

  /** Patches the object that `target` names. For a precondition, put its uid or version in `patch`. */
  patch<T extends KubeObject>(target: T, patch: object, options: PatchOptions = {}): Promise<T> {
    const type = patchTypes[options.type ?? 'merge'];
    return this.#rest.write(target, { verb: 'patch', method: 'PATCH', type, body: patch }, options);
  }

  /**
   * Deletes `object`, and not another that has since taken its name: its uid, if it has one, is the
   * precondition. Rejects with `NotFoundError` if it is gone and `ConflictError` if it was replaced.
   */
  async delete(object: KubeObject, options: DeleteOptions = {}): Promise<void> {
    const { uid, resourceVersion } = object.metadata;
    const body = {
      propagationPolicy: options.propagationPolicy ?? 'Background',
      preconditions: { uid, resourceVersion: options.ifUnchanged ? resourceVersion : undefined },
      dryRun: options.dryRun ? ['All'] : undefined,
    };
    await this.#rest.write(object, { verb: 'delete', method: 'DELETE', body }, options);
  }

  /** Any other request. Resolves with the answer's JSON, or with its text. */
  request(request: RawRequest): Promise<unknown> {
    return this.#rest.request(request);
  }

  /**
   * Like `request`, for one page of a list or a Table, however large. It hands each item or row to
   * `visit` as `listEach` does, and resolves with the rest of the answer.
   */
  requestEach(request: RawRequest, visit: (item: unknown) => unknown): Promise<unknown> {
    return this.#rest.requestEach(request, visit);
  }

  /**
   * For proxies: sends a request as it is, with this client's credentials, and resolves with the
   * answer as it is, whatever its status. It has no time limit and follows no Retry-After. Rejects
   * with `ConnectionError` if there is no answer, and with `TypeError` if both the request and the
   * kubeconfig impersonate someone.
   */
  forward(request: ForwardRequest): Promise<ForwardResponse> {
    return this.#rest.forward(request);
  }

  /** Closes the connections, failing the requests on them. On a view it does nothing. */
  [Symbol.asyncDispose](): Promise<void> {
    if (!this.#isView) this.#rest.connection.transport.close();
    return Promise.resolve();
  }
}
