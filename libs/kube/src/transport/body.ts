import { STATUS_CODES } from 'node:http';
import type { Readable } from 'node:stream';
import type { Status } from '../errors.ts';

/** Reads a whole body. It fails if the stream closes before its end. */
export function readText(body: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    const cut = () => reject(body.errored ?? new Error('the connection closed during the answer'));
    if (body.destroyed) cut();
    body
      .on('data', (chunk: Buffer) => chunks.push(chunk))
      .on('end', () => resolve(Buffer.concat(chunks).toString()))
      .on('close', () => body.readableEnded || cut());
  });
}

/** etcd holds no object above a few megabytes, so a line this long is not from an API server. */
const maxLineLength = 64 * 2 ** 20;

/** Yields a body's lines, a batch for each chunk. It fails if the body ends inside a line. */
export async function* readLines(body: Readable): AsyncGenerator<string[]> {
  let partial = '';
  for await (const chunk of body.setEncoding('utf8') as AsyncIterable<string>) {
    const lines = chunk.split('\n');
    lines[0] = partial + (lines[0] ?? '');
    partial = lines.pop() ?? '';
    if (partial.length > maxLineLength) throw new Error('a watch event is longer than 64 MiB');
    yield lines;
  }
  if (partial) throw new Error('the connection closed inside a watch event');
}

/** A refusal's Status, or one made up for a body that a proxy wrote. */
export function parseStatus(code: number, text: string): Status {
  const reason = STATUS_CODES[code]?.replaceAll(' ', '');
  try {
    const status = JSON.parse(text) as Status & { kind?: string };
    if (status.kind === 'Status') return { reason, ...status, code };
  } catch {
    // Not JSON.
  }
  return { code, reason, message: text.trim().slice(0, 500) };
}
