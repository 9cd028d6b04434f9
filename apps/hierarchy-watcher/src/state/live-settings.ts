import { Cache } from 'coppice/cache';
import { ConfigMap, type KubeClient } from 'coppice/kube';
import type { Telemetry } from 'coppice/telemetry';
import { Listeners } from './listeners.ts';
import { parseSettings, type Settings } from '../settings.ts';

/** The settings as they now are. A ConfigMap that is broken or gone leaves the last good ones. */
export interface LiveSettings extends Disposable {
  readonly current: Settings;
  onChange(listener: () => void): Disposable;
}

interface Context {
  client: KubeClient;
  /** The release's namespace. */
  namespace: string;
  telemetry: Telemetry;
  signal: AbortSignal;
}

const name = 'coppice-hierarchy';

/** Follows the chart's ConfigMap. Resolves once it has been read, and rejects on `signal`. */
export async function followSettings(context: Context): Promise<LiveSettings> {
  const { client, namespace, telemetry, signal } = context;
  const cache = new Cache({ client, namespaces: [namespace], telemetry });
  const listeners = new Listeners();
  const first = Promise.withResolvers<undefined>();
  let current: Settings;
  let text: string | undefined;

  cache.watch(ConfigMap, { fieldSelector: `metadata.name=${name}` }).addEventHandler((event) => {
    const next = event.object.data?.['settings.json'] ?? '{}';
    if (next === text) return;
    text = next;
    try {
      current = parseSettings(JSON.parse(next));
    } catch (err) {
      telemetry.log.error({ err }, `ignoring the invalid settings in ConfigMap "${name}"`);
      return;
    }
    first.resolve(undefined);
    listeners.call();
  });

  const close = () => void cache[Symbol.asyncDispose]();
  signal.addEventListener('abort', () => first.resolve(undefined), { once: true });
  if (!signal.aborted) await first.promise;
  if (signal.aborted) close();
  signal.throwIfAborted();
  return {
    get current() {
      return current;
    },
    onChange: (listener) => listeners.add(listener),
    [Symbol.dispose]: close,
  };
}
