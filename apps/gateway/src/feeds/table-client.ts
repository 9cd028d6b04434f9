import { createInterface } from 'node:readline';
import {
  ApiError,
  ExpiredError,
  ForbiddenError,
  KubeClient,
  NotFoundError,
  parseJson,
  UnknownKindError,
  type ApiStatus,
  type KindRef,
  type KubeObject,
  type ListOptions,
  type Resource,
  type WatchEvent,
  type WatchRequest,
} from 'coppice/kube';
import type { TableItem } from '../plan/encoder.ts';
import type { Selection } from '../plan/query.ts';
import { collectionRequest } from './collection.ts';

interface Row {
  object: KubeObject;
}

interface Table {
  metadata: { resourceVersion: string; continue?: string };
  columnDefinitions?: object[] | null;
  rows?: Row[] | null;
}

type TableEvent =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED'; object: Table } | { type: 'ERROR'; object: ApiStatus };

/**
 * Lists and watches one selection as Tables, and gives each row as a `TableItem`, so that a cache can
 * follow rows as it does objects. Only the API server knows how a kind is printed.
 */
export class TableClient extends KubeClient {
  /** Empty until the first answer. */
  columns: readonly object[] = [];
  readonly #resource: Resource;
  readonly #selection: Selection;

  constructor(base: KubeClient, resource: Resource, selection: Selection) {
    super(base);
    this.#resource = resource;
    this.#selection = selection;
  }

  override async listEach<T extends KubeObject>(
    _kind: KindRef<T>,
    { namespace = '', pageSize = 500, signal }: ListOptions,
    visit: (item: T) => unknown,
  ): Promise<{ resourceVersion: string }> {
    const request = collectionRequest(this.#resource, this.#selection, namespace);
    for (let token: string | undefined; ;) {
      const query = { ...request.query, limit: pageSize, continue: token };
      const visitRow = (row: unknown) => visit(this.#itemOf(row as Row) as T);
      const table = (await this.requestEach({ ...request, query, signal }, visitRow).catch(
        (error: unknown) => {
          throw error instanceof NotFoundError ? new UnknownKindError(this.#resource.kind) : error;
        },
      )) as Table;
      this.#noteColumns(table);
      token = table.metadata.continue;
      if (!token) return table.metadata;
    }
  }

  override async *watch<T extends KubeObject>(
    _kind: KindRef<T>,
    { namespace = '', resourceVersion, signal, onOpen }: WatchRequest,
  ): AsyncIterable<WatchEvent<T>> {
    const { path, query, headers } = collectionRequest(this.#resource, this.#selection, namespace);
    // The server checks rights only as a watch begins.
    const timeoutSeconds = String(Math.round(300 + 300 * Math.random()));
    const search = new URLSearchParams({ ...query, watch: '1', resourceVersion, timeoutSeconds });
    const request = { method: 'GET', path: `${path}?${search.toString()}`, headers, signal };
    const { status, body } = await this.forward({ ...request, bulk: true });
    try {
      if (status !== 200) throw this.#errorFor({ code: status });
      onOpen?.();
      // The loop gets an error while it runs. That of a cancelled watch can come after it has ended.
      const lines = createInterface({ input: body }).on('error', () => undefined);
      body.once('close', () => lines.close());
      for await (const line of lines) {
        const { type, object } = parseJson(line) as TableEvent;
        if (type === 'ERROR') throw this.#errorFor(object);
        this.#noteColumns(object);
        for (const row of object.rows ?? []) yield { type, object: this.#itemOf(row) as T };
      }
    } finally {
      body.destroy();
    }
  }

  #noteColumns({ columnDefinitions }: Table): void {
    if (columnDefinitions?.length) this.columns = columnDefinitions;
  }

  #itemOf(row: Row): KubeObject {
    const { apiVersion, kind } = this.#resource;
    const item: TableItem = { apiVersion, kind, metadata: row.object.metadata, row };
    return item;
  }

  #errorFor(status: ApiStatus): Error {
    if (status.code === 404) return new UnknownKindError(this.#resource.kind);
    const type = { 403: ForbiddenError, 410: ExpiredError }[status.code ?? 0] ?? ApiError;
    return new type(`watch ${this.#resource.resource}`, status);
  }
}
