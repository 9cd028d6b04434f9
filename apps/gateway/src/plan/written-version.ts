import { versionAfter } from '#base';
import type { KubeObject } from 'coppice/kube';

/**
 * The version of the object in the answer to a write, in JSON or protobuf. Gives nothing for any other
 * body, and for an object that is being deleted: the write that lets one go answers with a version
 * from before.
 */
export function writtenVersion(contentType: string, body: Buffer): string | undefined {
  if (contentType.startsWith('application/json'))
    return versionAfter((JSON.parse(body.toString()) ?? {}) as Partial<KubeObject>);
  if (!contentType.startsWith('application/vnd.kubernetes.protobuf')) return undefined;
  // After four magic bytes comes an envelope with the object, whose first field is its metadata.
  const metadata = field(field(body.subarray(4), numbers.raw), numbers.metadata);
  const isGone = field(metadata, numbers.deletionTimestamp) && !field(metadata, numbers.finalizers);
  return isGone ? undefined : field(metadata, numbers.resourceVersion)?.toString();
}

const numbers = { raw: 2, metadata: 1, resourceVersion: 6, deletionTimestamp: 9, finalizers: 14 };

/** The bytes of a message's field. These messages have only varints and fields that give their length. */
function field(message: Buffer | undefined, wanted: number): Buffer | undefined {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      byte = message?.[at++] ?? 0;
      value += (byte % 128) * 2 ** shift;
    }
    return value;
  };
  while (message && at < message.length) {
    const [tag, value] = [varint(), varint()];
    if (tag % 8 !== 2) continue;
    if (tag >> 3 === wanted) return message.subarray(at, at + value);
    at += value;
  }
  return undefined;
}
