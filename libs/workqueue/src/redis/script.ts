import { createHash } from 'node:crypto';
import { messageOf } from 'coppice/kube';
import type { RedisClient } from 'coppice/redis';

/** The input and the reply of each operation of a script. */
export type Operations<Ops> = Record<keyof Ops, { input: object; reply: unknown }>;

export interface ScriptRequest<Ops extends Operations<Ops>, Op extends keyof Ops> {
  op: Op;
  input: Ops[Op]['input'];
  session?: { id: string; call: number; confirmed: number };
}

/** What the reply to any operation can have. */
export interface ScriptReply {
  /** The operation did not complete, because Redis has lost or damaged data. */
  lost?: true;
  /** What was found wrong, if this call has rebuilt the records. */
  damage?: string;
  /** The number of the session's latest call that Redis had stored before this one. */
  previousCall?: number;
}

/** A Lua script that takes and gives JSON. */
export class Script<Ops extends Operations<Ops>> {
  readonly #lua: string;
  readonly #digest: string;

  constructor(lua: string) {
    this.#lua = lua;
    this.#digest = createHash('sha1').update(lua).digest('hex');
  }

  /** Runs one operation on the keys under `prefix`. Rejects with only the message of Redis's error. */
  async run<Op extends keyof Ops>(
    client: RedisClient,
    prefix: string,
    request: ScriptRequest<Ops, Op>,
  ): Promise<Ops[Op]['reply'] & ScriptReply> {
    // The script declares two keys, neither of which exists. While a cluster moves their slot, both
    // nodes refuse such a call, so it never sees half of the data. With one key, the target runs it.
    const args = [prefix, `${prefix}absent`, encode(request)];
    let reply: unknown;
    try {
      reply = await client.evalsha(this.#digest, 2, ...args).catch((error: unknown) => {
        if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
        return client.eval(this.#lua, 2, ...args);
      });
    } catch (error) {
      // eslint-disable-next-line preserve-caught-error -- it can contain a password, and gets logged
      throw new Error(messageOf(error));
    }
    return JSON.parse(String(reply)) as Ops[Op]['reply'] & ScriptReply;
  }
}

/** Lua refuses half of a surrogate pair, which would block every add sent along with it. */
function encode(request: object): string {
  return JSON.stringify(request).replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (escape) =>
    escape.length > 2 ? '\ufffd' : escape,
  );
}
