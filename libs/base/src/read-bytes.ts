import type { Readable } from 'node:stream';

/**
 * Reads to the end of a body, or pauses it once `enoughBytes` have come. Rejects if the stream
 * closes before its end. A stream's async iterator would cost each small request much more.
 */
export function readBytes(
  body: Readable,
  enoughBytes: number,
): Promise<{ bytes: Buffer; ended: boolean }> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const finish = (ended: boolean) => {
      body.off('data', add).off('end', end).off('close', cut);
      resolve({ bytes: chunks[0]?.length === length ? chunks[0] : Buffer.concat(chunks), ended });
    };
    const add = (chunk: Buffer) => {
      chunks.push(chunk);
      length += chunk.length;
      if (length < enoughBytes) return;
      body.pause();
      finish(false);
    };
    const end = () => finish(true);
    const cut = () => reject(body.errored ?? new Error('the connection closed during the body'));
    if (body.readableEnded) end();
    else if (body.destroyed) cut();
    else body.on('data', add).on('end', end).on('close', cut).resume();
  });
}
