import { buffer } from 'node:stream/consumers';
import { readTextFile } from '#base';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from 'coppice/kube';

/** The text of a file that the user named, and what to call it in an error. */
export interface SourceText {
  name: string;
  text: string;
}

/** Reads a file, or standard input for `-`. Rejects with an error that names it. */
export async function readSource(file: string): Promise<SourceText> {
  if (file === '-')
    return { name: 'standard input', text: legacyHookDecode(await buffer(process.stdin)) };
  try {
    return { name: file, text: await readTextFile(file) };
  } catch (cause) {
    throw new Error(`${file}: ${messageOf(cause)}`, { cause });
  }
}
