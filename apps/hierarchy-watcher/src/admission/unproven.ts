// A pod that calls a webhook directly can claim to be anyone. So unless a call has a path key, its
// check changes nothing, and its answer has no name that the request did not have.
import { Denial, type AdmissionRequest } from 'coppice/controller';
import type { KubeObject } from 'coppice/kube';
import type { WatcherState } from '../state/watcher-state.ts';
import type { CallerCheck } from './path-key.ts';

export type Check<T extends KubeObject> = (
  request: AdmissionRequest<T>,
  state: WatcherState,
) => Promise<void>;

const withheld =
  'the reason names other namespaces or objects, and is told only on a path with a key; if you see this again, have an admin check the webhooks of the hierarchy watcher';

/** Runs `check` in full for the API server, and as `unproven` does for any other caller. */
export function byPathKey<T extends KubeObject>(isProven: CallerCheck, check: Check<T>): Check<T> {
  return async (request, state) =>
    ((await isProven(request)) ? check : unproven(check))(request, state);
}

/** Gives the verdict of `check`, with no side effect, and with no message that names others. */
export function unproven<T extends KubeObject>(check: Check<T>): Check<T> {
  return async (request, state) => {
    const warn = (message: string) => {
      if (!namesOthers(message, request, state)) request.warn(message);
    };
    try {
      await check({ ...request, dryRun: true, warn }, state);
    } catch (error) {
      if (error instanceof Denial && namesOthers(error.message, request, state))
        throw new Denial(withheld, error);
      throw error;
    }
  };
}

/**
 * Says what `unproven` withholds, and has the side effects. A webhook that fails closed can have no
 * key, so this one runs the same check just before it, and leaves every other outcome to it.
 */
export function withheldPart<T extends KubeObject>(
  isProven: CallerCheck,
  check: Check<T>,
): Check<T> {
  return async (request, state) => {
    // A name is generated only after mutating webhooks.
    if (request.name === '' || !(await isProven(request))) return;
    const warn = (message: string) => {
      if (namesOthers(message, request, state)) request.warn(message);
    };
    try {
      await check({ ...request, warn }, state);
    } catch (err) {
      if (err instanceof Denial && namesOthers(err.message, request, state)) throw err;
      // The object has yet to be checked against its schema.
      request.log.debug({ err }, 'left to the validating webhook');
    }
  };
}

/** Whether `message` quotes anything, or has a namespace's name, that is not the request's own. */
function namesOthers(
  message: string,
  { name, namespace, userInfo, object }: AdmissionRequest<KubeObject & { spec?: unknown }>,
  { trees: { forest } }: WatcherState,
): boolean {
  const { parent } = (object?.spec ?? {}) as { parent?: unknown };
  const own = new Set([name, namespace, userInfo.username, parent]);
  const quoted = Array.from(message.matchAll(/"((?:[^"\\]|\\.)*)"/g), ([, text]) => text);
  const namespaces = message.match(/[a-z\d-]+/g)?.filter((it) => forest.records.namespace(it));
  return [...quoted, ...(namespaces ?? [])].some((it) => !own.has(it));
}
