import { hash } from 'node:crypto';

/** Tokens are kept and compared as digests, so neither a file nor a comparison's time reveals one. */
export function digest(token: string): string {
  return hash('sha256', token, 'base64url');
}
