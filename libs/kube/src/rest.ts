import { basePath, parseJson, versionAfter } from '#base';
import type { Discovery, Resource } from './discovery.ts';
import {
  ApiError,
  apiError,
  ConnectionError,
  NotFoundError,
  UnknownKindError,
  type ApiStatus,
} from './errors.ts';
import { describeKind, isTyped, type KindRef } from './kind.ts';
import { locate } from './locate.ts';
import type { KubeObject, ObjectName } from './object.ts';
import type {
  ApiRequest,
  ForwardRequest,
  ForwardResponse,
  GetOptions,
  ListOptions,
  RawRequest,
  RequestHooks,
  SelectOptions,
  WatchEvent,
  WatchRequest,
  WriteOptions,
} from './options.ts';
import { formatSelector } from './selector.ts';
import { notJson } from './transport/body.ts';
import type { WatchLines } from './transport/lines.ts';
import type { Call, Transport } from './transport/transport.ts';

interface ServerConnection {
  transport: Transport;
  discovery: Discovery;
  fieldManager: string;
}

interface Verb {
  verb: string;
  method: string;
  /** The content type, if it is not plain JSON. */
  type?: string;
  query?: Call['query'];
  /** The object itself by default. */
  body?: object;
}

function accept({ metadataOnly }: GetOptions, as: string): Call['headers'] {
  return metadataOnly ? { accept: `application/json;as=${as};g=meta.k8s.io;v=v1` } : undefined;
}

/** Lists leave out their items' kind, and metadata-only answers give another. */
function stamp<T extends KubeObject>(object: T, { apiVersion, kind }: Resource): T {
  object.apiVersion = apiVersion;
  object.kind = kind;
  return object;
}

/** Turns the client's calls into the API's requests. */
export class Rest {
  readonly connection: ServerConnection;
  readonly #hooks: readonly RequestHooks[];

  constructor(connection: ServerConnection, hooks: readonly RequestHooks[]) {
    this.connection = connection;
    this.#hooks = hooks;
  }

  /** Whom the requests are made for, if for anybody. */
  get tenant(): string | undefined {
    return this.#hooks.findLast((hooks) => hooks.tenant !== undefined)?.tenant;
  }

  with(hooks: RequestHooks): Rest {
    return new Rest(this.connection, [...this.#hooks, hooks]);
  }

  async get<T extends KubeObject>(
    kind: KindRef<T>,
    { namespace, name }: ObjectName,
    options: GetOptions,
  ): Promise<T> {
    const resource = await this.connection.discovery.resolve(kind);
    const call = {
      ...locate('get', resource, { namespace, name }),
      method: 'GET',
      headers: accept(options, 'PartialObjectMetadata'),
      signals: this.#signals(options),
    };
    const target = { verb: 'get', resource, namespace, name };
    return stamp(await this.#announce(call, target, this.#send<T>(resource, call)), resource);
  }

  async listEach<T extends KubeObject>(
    kind: KindRef<T>,
    options: ListOptions,
    visit: (item: T) => unknown,
  ): Promise<{ resourceVersion: string }> {
    const resource = await this.connection.discovery.resolve(kind);
    const call = this.#select('list', resource, options);
    const target = { verb: 'list', resource, namespace: options.namespace };
    const listing = this.#listPages(resource, call, options, (item) => visit(item as T));
    return this.#announce(call, target, listing);
  }

  async #listPages(
    resource: Resource,
    call: Call,
    options: ListOptions,
    visit: (item: KubeObject) => unknown,
  ): Promise<{ resourceVersion: string }> {
    const { pageSize = 500, limit = Infinity, notOlderThan } = options;
    const start = notOlderThan && {
      resourceVersion: notOlderThan,
      resourceVersionMatch: 'NotOlderThan',
    };
    let count = 0;
    const visitAll = async (items: unknown[]) => {
      for (const item of items) {
        count++;
        const visiting = visit(stamp(item as KubeObject, resource));
        if (!(visiting instanceof Promise)) continue;
        await visiting;
        for (const signal of call.signals) signal?.throwIfAborted();
      }
    };
    for (let token: string | undefined; ;) {
      const query = {
        ...call.query,
        limit: Math.min(pageSize, limit - count),
        ...(token ? { continue: token } : start),
      };
      const { items, metadata } = await this.connection.transport
        .list({ ...call, query }, visitAll)
        .catch((error: unknown) => {
          throw this.#explain(resource, error);
        });
      if (!metadata) throw new ConnectionError(call.action, 'the answer is not a list');
      await visitAll(items ?? []);
      token = metadata.continue;
      if (!token || count >= limit) return { resourceVersion: metadata.resourceVersion };
    }
  }

  async *watch<T extends KubeObject>(
    kind: KindRef<T>,
    request: WatchRequest,
  ): AsyncGenerator<WatchEvent<T>> {
    const resource = await this.connection.discovery.resolve(kind);
    using lines = await this.#openWatch(resource, request);
    request.onOpen?.();
    for (let batch = lines.take(); batch; batch = lines.take()) {
      if (batch.length === 0) await lines.more();
      // Each line is taken out, since a waiting generator keeps whatever it last held.
      batch.reverse();
      while (batch.length > 0) yield parseLast<T>(batch, resource, request);
    }
  }

  async write<T extends KubeObject>(object: T, verb: Verb, options: WriteOptions): Promise<T> {
    const resource = await this.connection.discovery.resolve(object);
    const { name } = object.metadata;
    const namespace = resource.namespaced ? object.metadata.namespace : undefined;
    const { dryRun, fieldManager = this.connection.fieldManager, subresource } = options;
    const { fieldValidation = isTyped(object) ? 'Strict' : undefined } = options;
    const report = (resourceVersion?: string) => {
      if (dryRun) return;
      for (const hooks of this.#hooks) hooks.afterWrite?.({ resource, namespace, resourceVersion });
    };
    try {
      const call: Call = {
        ...locate(verb.verb, resource, { namespace, name, subresource }),
        method: verb.method,
        query:
          verb.method === 'DELETE'
            ? {}
            : { ...verb.query, fieldManager, fieldValidation, dryRun: dryRun ? 'All' : undefined },
        headers: verb.type ? { 'content-type': verb.type } : undefined,
        body: verb.body ?? object,
        signals: this.#signals(options),
        beforeSend: this.#beforeWrite,
      };
      const target = { verb: verb.verb, resource, namespace, name, subresource, dryRun };
      const result = await this.#announce(call, target, this.#send<T>(resource, call));
      report(versionAfter(result));
      return result;
    } catch (error) {
      if (error instanceof ConnectionError || (error instanceof ApiError && error.status >= 500))
        report();
      throw error;
    }
  }

  request(request: RawRequest): Promise<unknown> {
    return this.#raw(request, (call) => this.connection.transport.send(call));
  }

  requestEach(request: RawRequest, visit: (item: unknown) => unknown): Promise<unknown> {
    const visitAll = async (items: unknown[]) => {
      for (const item of items) await visit(item);
    };
    return this.#raw(request, async (call) => {
      const { items, rows, ...rest } = await this.connection.transport.list(
        { ...call, bulk: true },
        visitAll,
      );
      await visitAll(items ?? rows ?? []);
      return rest;
    });
  }

  #raw(
    { method = 'GET', ...request }: RawRequest,
    send: (call: Call) => Promise<unknown>,
  ): Promise<unknown> {
    const call = {
      ...request,
      method,
      action: `${method} ${request.path}`,
      signals: this.#signals(request),
      beforeSend: method === 'GET' ? undefined : this.#beforeWrite,
    };
    return this.#announce(call, { verb: method.toLowerCase() }, send(call));
  }

  #announce<T>(
    { method, path }: Call,
    target: Omit<ApiRequest, 'method' | 'path'>,
    answer: Promise<T>,
  ): Promise<T> {
    for (const hooks of this.#hooks) hooks.onRequest?.({ ...target, method, path }, answer);
    return answer;
  }

  forward(request: ForwardRequest): Promise<ForwardResponse> {
    return this.connection.transport.forward({
      ...request,
      action: `${request.method} ${request.path}`,
      signals: this.#signals(request),
      beforeSend: request.method === 'GET' ? undefined : this.#beforeWrite,
    });
  }

  readonly #beforeWrite = () => {
    for (const hooks of this.#hooks) hooks.beforeWrite?.();
  };

  async #openWatch(resource: Resource, request: WatchRequest): Promise<WatchLines> {
    const call = this.#select('watch', resource, request);
    const { resourceVersion, namespace, name } = request;
    call.query = { ...call.query, watch: true, allowWatchBookmarks: true, resourceVersion };
    if (name !== undefined) {
      const base = basePath(resource);
      const { path } = locate('get', resource, { namespace, name });
      call.path = `${base}/watch${path.slice(base.length)}`;
    }
    try {
      return await this.connection.transport.watch(call);
    } catch (error) {
      throw this.#explain(resource, error);
    }
  }

  #signals({ signal }: GetOptions): Call['signals'] {
    return [signal, ...this.#hooks.map((hooks) => hooks.signal)];
  }

  #select(verb: 'list' | 'watch', resource: Resource, options: SelectOptions): Call {
    const { namespace, labelSelector, fieldSelector } = options;
    return {
      ...locate(verb, resource, { namespace }),
      method: 'GET',
      query: { labelSelector: labelSelector && formatSelector(labelSelector), fieldSelector },
      headers: accept(
        options,
        verb === 'list' ? 'PartialObjectMetadataList' : 'PartialObjectMetadata',
      ),
      bulk: true,
      signals: this.#signals(options),
    };
  }

  async #send<T>(resource: Resource, call: Call): Promise<T> {
    let answer: unknown;
    try {
      answer = await this.connection.transport.send(call);
    } catch (error) {
      throw this.#explain(resource, error);
    }
    if (typeof answer === 'object' && answer) return answer as T;
    throw new ConnectionError(call.action, notJson);
  }

  /** A 404 that names no object means that the kind itself has gone. */
  #explain(resource: Resource, error: unknown): unknown {
    if (!(error instanceof NotFoundError) || error.details.name) return error;
    this.connection.discovery.forget(resource);
    return new UnknownKindError(describeKind(resource));
  }
}

/** Removes the last of `lines`, and gives its event. */
function parseLast<T extends KubeObject>(
  lines: string[],
  resource: Resource,
  { namespace }: WatchRequest,
): WatchEvent<T> {
  const action = () => locate('watch', resource, { namespace }).action;
  let event: WatchEvent<T> | { type: 'ERROR'; object: ApiStatus };
  try {
    event = parseJson(lines.pop() ?? '') as typeof event;
  } catch {
    throw new ConnectionError(action(), 'an event is not JSON');
  }
  if (event.type === 'ERROR') throw apiError(action(), event.object);
  if (event.type !== 'BOOKMARK') stamp(event.object, resource);
  return event;
}
