/** The body of an error response: Kubernetes' `Status` object. */
export interface ApiStatus {
  code?: number;
  reason?: string;
  message?: string;
  details?: {
    name?: string;
    kind?: string;
    causes?: { reason?: string; message?: string; field?: string }[];
  };
}

/** The API server answered with an error. The common statuses have subclasses. */
export class ApiError extends Error {
  /** The HTTP status. */
  readonly status: number;
  /** Kubernetes' one word for the cause, such as `Forbidden`. */
  readonly reason: string;
  readonly details: NonNullable<ApiStatus['details']>;

  /** `action` completes "cannot …", as in `list bundles in "team-a"`. */
  constructor(
    action: string,
    { code = 500, reason = 'Unknown', message, details = {} }: ApiStatus,
  ) {
    super(`cannot ${action}: ${code} ${reason}${message ? `: ${message}` : ''}`);
    this.name = new.target.name;
    this.status = code;
    this.reason = reason;
    this.details = details;
  }
}

/** 403: RBAC or an admission rule refused. Just after a grant, a retry may well succeed. */
export class ForbiddenError extends ApiError {}
/** 404: the kind exists and the object, or its namespace, does not. */
export class NotFoundError extends ApiError {}
/** 409: an object of that name exists. */
export class AlreadyExistsError extends ApiError {}
/** 409: the object changed since it was read, or a precondition failed. */
export class ConflictError extends ApiError {}
/** 410: the resource version or page token is too old. List again. */
export class ExpiredError extends ApiError {}
/** 422: the object is invalid. An admission policy's refusal has this status by default. */
export class InvalidError extends ApiError {}

/** The server does not serve the kind. Its CRD may not be installed yet. */
export class UnknownKindError extends Error {
  override readonly name = 'UnknownKindError';

  constructor(kind: string, hint = 'is its CRD installed?') {
    super(`the API server has no kind ${JSON.stringify(kind)}; ${hint}`);
  }
}

/** No complete response arrived. A write that fails this way may still have been made. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';

  constructor(action: string, cause: unknown) {
    super(`cannot ${action}: ${messageOf(cause)}`, { cause });
  }
}

/** A reconcile's or a webhook's `list` would take too much memory. Nothing of it is kept. */
export class ListTooLargeError extends Error {
  override readonly name = 'ListTooLargeError';

  constructor(action: string, maxBytes: number) {
    const limit = `${Math.round(maxBytes / 2 ** 20)} MiB, a quarter of the heap, and all tenants' twice that`;
    super(
      `cannot ${action}: a tenant's lists under way may take ${limit}; narrow it with a selector, limit or metadataOnly, or use listEach`,
    );
  }
}

/** The message of whatever was thrown. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

const errorsByStatus: Record<number, typeof ApiError> = {
  403: ForbiddenError,
  404: NotFoundError,
  409: ConflictError,
  410: ExpiredError,
  422: InvalidError,
};

/** The subclass of `ApiError` that fits `status`. */
export function apiError(action: string, status: ApiStatus): ApiError {
  if (status.reason === 'AlreadyExists') return new AlreadyExistsError(action, status);
  return new (errorsByStatus[status.code ?? 500] ?? ApiError)(action, status);
}
