import { createHash } from 'node:crypto';
import { messageOf } from 'coppice/kube';
import type { RedisClient } from 'coppice/redis';

/** The input and the reply of each operation of a script. */
export type Operations<Ops> = Record<keyof Ops, { input: object; reply: unknown }>;

export interface Request<Ops extends Operations<Ops>, Op extends keyof Ops> {
  op: Op;
  input: Ops[Op]['input'];
  session?: { id: string; call: number; confirmed: number };
}

/** A Lua script that takes and gives JSON. */
export class Script<Ops extends Operations<Ops>> {
  readonly #lua: string;
  readonly #digest: string;

  constructor(lua: string) {
    this.#lua = lua;
    this.#digest = createHash('sha1').update(lua).digest('hex');
  }

  /** Runs one operation on the keys under `prefix`. */
  async run<Op extends keyof Ops>(
    client: RedisClient,
    prefix: string,
    request: Request<Ops, Op>,
  ): Promise<Ops[Op]['reply']> {
    const json = encode(request);
    let reply: unknown;
    try {
      reply = await client.evalsha(this.#digest, 1, prefix, json).catch((error: unknown) => {
        if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
        return client.eval(this.#lua, 1, prefix, json);
      });
    } catch (error) {
      // eslint-disable-next-line preserve-caught-error -- it can hold a password, and gets logged
      throw new Error(messageOf(error));
    }
    return JSON.parse(String(reply)) as Ops[Op]['reply'];
  }
}

/** Lua refuses half of a surrogate pair, which would block every add sent along with it. */
function encode(request: object): string {
  return JSON.stringify(request).replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (escape) =>
    escape.length > 2 ? '\ufffd' : escape,
  );
}
