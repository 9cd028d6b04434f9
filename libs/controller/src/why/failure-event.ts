import { STATUS_CODES } from 'node:http';
import { ApiError, type EventDetails, type KubeObject } from 'coppice/kube';
import type { RunEnd } from './run-reporter.ts';
import type { RunRequests } from './run-requests.ts';

/**
 * The Warning for a run that ended badly, unless its failure is routine. Whoever can read the object
 * can read this, and an error's text can have an address, a credential or another tenant's names.
 * So only a `TerminalError` is quoted, and a refused request is named only in the object's namespace.
 */
export function failureEvent(
  end: RunEnd,
  object: KubeObject,
  requests: RunRequests,
): EventDetails | undefined {
  const type = 'Warning';
  if (end.result === 'terminal') {
    const message = `The reconcile failed, and is not retried until the next change: ${end.error.message}`;
    return { type, reason: 'ReconcileStopped', message };
  }
  if (end.result === 'timed-out') {
    const message = 'The reconcile took too long, and will be retried';
    return { type, reason: 'ReconcileTimedOut', message };
  }
  if (end.result !== 'failed' || end.isRoutine) return undefined;
  const cause = refusalIn(object, end.error, requests) ?? "the operator's log has the error";
  const message = `The reconcile failed, and will be retried: ${cause}`;
  return { type, reason: 'ReconcileFailed', message };
}

function refusalIn({ metadata }: KubeObject, error: unknown, requests: RunRequests) {
  if (!(error instanceof ApiError) || !metadata.namespace) return undefined;
  const { verb, resource, namespace, name } = requests.requestBehind(error) ?? {};
  if (!verb || !resource?.namespaced || namespace !== metadata.namespace) return undefined;
  const target = name ? `${resource.resource} ${JSON.stringify(name)}` : resource.resource;
  return `cannot ${verb} ${target}: ${error.status} ${STATUS_CODES[error.status] ?? ''}`;
}
