import { readFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/**
 * Reads a file that a person saved: UTF-8, or UTF-16 if its byte-order mark says so, as Windows
 * PowerShell's does. The mark is dropped, and invalid bytes become U+FFFD. Rejects as `readFile` does.
 */
export async function readTextFile(path: string): Promise<string> {
  return legacyHookDecode(await readFile(path));
}
