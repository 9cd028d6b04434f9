/** Why the gateway itself answers with an error: the status code, and Kubernetes' word for it. */
const answers = {
  invalid: [400, 'BadRequest'],
  unauthenticated: [401, 'Unauthorized'],
  left: [403, 'Forbidden'],
  'unknown-kind': [404, 'NotFound'],
  'not-watchable': [405, 'MethodNotAllowed'],
  'not-acceptable': [406, 'NotAcceptable'],
  expired: [410, 'Expired'],
  'too-large': [413, 'RequestEntityTooLarge'],
  'too-many-views': [429, 'TooManyRequests'],
  // With no Retry-After, client-go does not send the request again.
  joining: [503, 'ServiceUnavailable'],
  unreadable: [503, 'ServiceUnavailable'],
  unavailable: [503, 'ServiceUnavailable'],
} as const;

/** An error that the caller is given as a Kubernetes Status. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
  readonly reason: keyof typeof answers;

  constructor(reason: Refusal['reason'], message: string) {
    super(message);
    this.reason = reason;
  }

  get status() {
    const [code, reason] = answers[this.reason];
    return failure(code, reason, `coppice gateway: ${this.message}`);
  }
}

export function failure(code: number, reason: string, message: string) {
  return {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message,
    reason,
    code,
  };
}
