import { hash } from 'node:crypto';
import { stringifyJson, type KubeObject } from 'coppice/kube';

const timestamps = /"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)"/g;

/**
 * Tells whether two writes left an object the same, timestamps aside: its status for a write of
 * status, and otherwise the rest. It has one byte, so that the history gives away no contents. That
 * is enough, since it has to repeat several times to count.
 */
export function fingerprintOf(object: Partial<KubeObject>, subresource?: string): string {
  const { metadata, status, ...rest } = object as Partial<KubeObject> & { status?: unknown };
  const { labels, annotations, finalizers } = metadata ?? {};
  const written = subresource === 'status' ? [status] : [labels, annotations, finalizers, rest];
  try {
    return hash('sha256', stringifyJson(written).replace(timestamps, '')).slice(0, 2);
  } catch {
    return ''; // It is nested too deeply.
  }
}
