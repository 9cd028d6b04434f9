import { messageOf } from 'coppice/kube';
import type { ScopeSource } from './scope.ts';
import { parseWatchNamespace } from './text.ts';

/**
 * A scope source that reads an environment variable once, as the Operator SDK and OLM set it: one
 * name, a list with commas, or the empty string for the whole cluster. If the variable is unset or
 * invalid, the source throws when it is opened, which stops the operator.
 */
export function envScope(variable = 'WATCH_NAMESPACE'): ScopeSource {
  // eslint-disable-next-line @typescript-eslint/require-await -- a source is an async iterable
  return async function* ({ env }) {
    const text = env[variable];
    if (text === undefined) {
      throw new Error(
        `${variable} is not set; set it to a namespace, to a list such as "team-a,team-b", ` +
          'or to the empty string for the whole cluster',
      );
    }
    let scope;
    try {
      scope = parseWatchNamespace(text);
    } catch (cause) {
      throw new Error(`invalid ${variable}: ${messageOf(cause)}`, { cause });
    }
    yield scope;
  };
}
