import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { CertificateCheck, CertificateFiles } from './options.ts';

/** Reads by path each time, which also follows the links that the kubelet swaps in a volume. */
export function certificateFiles(options: CertificateFiles): CertificateCheck {
  const { dir, certName = 'tls.crt', keyName = 'tls.key' } = options;
  return async (signal) => {
    const read = (name: string) => readFile(join(dir, name), { encoding: 'utf8', signal });
    const [cert, key] = await Promise.all([read(certName), read(keyName)]);
    return { keyPair: { cert, key } };
  };
}
