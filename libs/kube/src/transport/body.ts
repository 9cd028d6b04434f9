import { constants } from 'node:buffer';
import { STATUS_CODES } from 'node:http';
import type { Readable } from 'node:stream';
import { readBytes } from '#base';
import type { ApiStatus } from '../errors.ts';

/** etcd stores no object above a few megabytes, so one this long is not from an API server. */
export const maxObjectBytes = 64 * 2 ** 20;

export const notJson = 'the answer is not JSON; is a proxy in the way?';

/** Reads a whole body. Rejects if the stream closes before its end, or if no string can hold it. */
export async function readText(body: Readable): Promise<string> {
  const { bytes, ended } = await readBytes(body, constants.MAX_STRING_LENGTH);
  if (!ended) throw new Error('the answer is over 512 MiB, which no string can hold');
  return bytes.toString();
}

/**
 * Parses the body of an error response. A body that is not a Status, as from a proxy, becomes the
 * message.
 */
export function parseStatus(code: number, text: string): ApiStatus {
  const reason = STATUS_CODES[code]?.replaceAll(' ', '');
  try {
    const status = JSON.parse(text) as ApiStatus & { kind?: string };
    if (status.kind === 'Status') return { reason, ...status, code };
  } catch {
    // Not JSON.
  }
  return { code, reason, message: text.trim().slice(0, 500) };
}
