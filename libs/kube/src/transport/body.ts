import { constants } from 'node:buffer';
import { STATUS_CODES } from 'node:http';
import type { Readable } from 'node:stream';
import type { ApiStatus } from '../errors.ts';

/** etcd stores no object above a few megabytes, so one this long is not from an API server. */
export const maxObjectBytes = 64 * 2 ** 20;

export const notJson = 'the answer is not JSON; is a proxy in the way?';

/** Reads a whole body. Rejects if the stream closes before its end, or if no string can hold it. */
export function readText(body: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const add = (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= constants.MAX_STRING_LENGTH) chunks.push(chunk);
      else body.destroy(new Error('the answer is over 512 MiB, which no string can hold'));
    };
    const cut = () => reject(body.errored ?? new Error('the connection closed during the answer'));
    if (body.destroyed) cut();
    body
      .on('data', add)
      .on('end', () => resolve(String(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks))))
      .on('close', () => body.readableEnded || cut());
  });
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
