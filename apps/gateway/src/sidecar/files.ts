import { chmod, readFile, rename, writeFile } from 'node:fs/promises';

/** A reader sees the old text or the new, never a part. */
export async function writeAtomically(file: string, text: string, mode: number): Promise<void> {
  const temporary = `${file}.new`;
  await writeFile(temporary, text, { mode });
  await chmod(temporary, mode); // Whatever the umask is.
  await rename(temporary, file);
}

export function readIfPresent(file: string): Promise<string | undefined> {
  return readFile(file, 'utf8').catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  });
}
