import { EventEmitter, once } from 'node:events';
import type { Cache } from 'coppice/cache';
import { ConfigMap, messageOf } from 'coppice/kube';
import type { Logger } from 'coppice/telemetry';
import { parseSettings, settingsName, type Settings } from '../settings.ts';

/** The chart's settings, followed live. Once known, they outlast a deleted or broken ConfigMap. */
export class SettingsFollower extends EventEmitter<{ change: [] }> {
  #current: Settings | undefined;
  #problem = `the ConfigMap "${settingsName}" has not been read`;

  constructor(cache: Cache, own: string, log: Logger) {
    super();
    const options = { namespaces: [own], fieldSelector: `metadata.name=${settingsName}` };
    cache.watch(ConfigMap, options).addEventHandler(({ type, object }) => {
      if (type === 'delete' || type === 'evict') return;
      try {
        this.#current = parseSettings(object);
      } catch (err) {
        this.#problem = messageOf(err);
        log.error({ err }, 'keeping the settings as they were');
        return;
      }
      this.emit('change');
    });
  }

  /** Throws before `known` has resolved. */
  get current(): Settings {
    if (this.#current) return this.#current;
    throw new Error(this.#problem);
  }

  /** Why the settings are not known yet, if they are not. */
  get problem(): string | undefined {
    return this.#current ? undefined : this.#problem;
  }

  async known(signal: AbortSignal): Promise<void> {
    if (!this.#current) await once(this, 'change', { signal });
  }
}
