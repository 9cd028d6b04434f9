import { STATUS_CODES } from 'node:http';
import type { Readable } from 'node:stream';
import type { ApiStatus } from '../errors.ts';

/** Reads a whole body. It fails if the stream closes before its end. */
export function readText(body: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const cut = () => reject(body.errored ?? new Error('the connection closed during the answer'));
    if (body.destroyed) cut();
    body
      .on('data', (chunk: Buffer) => chunks.push(chunk))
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
