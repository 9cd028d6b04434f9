import { tryParseJson } from '#base';
import * as z from 'zod';
import { digest } from '../serve/token.ts';
import { readIfPresent, writeAtomically } from './files.ts';

/** The kubelet gives a pod about 11,000 a year, and the API server honours each for a year. */
const maxTokens = 12_000;

const Stored = z.array(z.tuple([z.string(), z.number().nullable()]));
const Claims = z.object({ exp: z.number() });

/**
 * The tokens that this pod has had, as digests. A client may read its token only once, so each is
 * good until its own expiry, as it is to the API server.
 */
export class KnownTokens {
  readonly #file: string;
  /** When each expires, in milliseconds since 1970, oldest first. */
  #expiries: Map<string, number | null>;

  static async load(file: string): Promise<KnownTokens> {
    const stored = Stored.parse(JSON.parse((await readIfPresent(file)) ?? '[]'));
    return new KnownTokens(file, new Map(stored));
  }

  private constructor(file: string, expiries: Map<string, number | null>) {
    this.#file = file;
    this.#expiries = expiries;
  }

  has(token: string): boolean {
    const expiry = this.#expiries.get(digest(token));
    return expiry !== undefined && isAhead(expiry);
  }

  /** Resolves once the token is also known to a process that starts later. */
  async add(token: string): Promise<void> {
    this.#expiries.set(digest(token), expiryOf(token));
    const valid = [...this.#expiries].filter(([, expiry]) => isAhead(expiry)).slice(-maxTokens);
    this.#expiries = new Map(valid);
    await writeAtomically(this.#file, JSON.stringify(valid), 0o600);
  }
}

const isAhead = (expiry: number | null) => expiry === null || expiry > Date.now();

/** The token comes from the kubelet, so its claims need no check. One from a Secret never expires. */
function expiryOf(token: string): number | null {
  const payload = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
  const claims = tryParseJson(Claims, payload);
  return claims ? claims.exp * 1000 : null;
}
