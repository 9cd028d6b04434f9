import { hash } from 'node:crypto';
import { hostname } from 'node:os';
import type { Telemetry } from 'coppice/telemetry';
import { LRUCache } from 'lru-cache';
import { Event } from './builtin.ts';
import type { KubeClient } from './client.ts';
import { AlreadyExistsError } from './errors.ts';
import { keyOf, type KubeObject } from './object.ts';

export interface EventDetails {
  /** `Normal` by default. */
  type?: 'Normal' | 'Warning';
  /** One word in CamelCase. */
  reason: string;
  /** Cut to 1,024 characters. */
  message: string;
  /** Who the Event says that it is from: the operator by default. */
  component?: string;
}

/** An object may have this many Events at once, and then one more each `refillMs`. */
const burst = 25;
const refillMs = 60_000;
/** The most objects remembered, and the most Events waiting to be sent. */
const capacity = 4096;

/** One object's token bucket. */
interface RateLimit {
  tokens: number;
  at: number;
  /** An object's Events are sent one at a time, so that their counts add up. */
  sending: Promise<void>;
}

/** Writes Events. One that cannot be written is logged, and fails nothing. */
export class EventRecorder implements AsyncDisposable {
  readonly #client: KubeClient;
  readonly #component: string;
  readonly #telemetry: Telemetry;
  /** By uid, or by kind and name for an object whose uid is unknown. */
  readonly #limits = new LRUCache<string, RateLimit>({ max: capacity });
  readonly #pending = new Set<Promise<void>>();

  constructor(client: KubeClient, component: string, telemetry: Telemetry) {
    this.#client = client;
    this.#component = component;
    this.#telemetry = telemetry;
  }

  /** Returns at once. A repeat, from whichever replica, raises the count of the Event there is. */
  record(object: KubeObject, details: EventDetails): void {
    const { log } = this.#telemetry;
    const limit = this.#limitOf(object);
    if (limit.tokens < 1 || this.#pending.size >= capacity) {
      log.debug({ ...details, object: object.metadata.name }, 'too many Events; dropping one');
      return;
    }
    limit.tokens--;
    const event = this.#describe(object, details);
    const sending = limit.sending
      .then(() => this.#send(event))
      .catch((err: unknown) => log.info({ err, ...details }, 'cannot record an Event'))
      .finally(() => this.#pending.delete(sending));
    limit.sending = sending;
    this.#pending.add(sending);
  }

  /** Gives the Events on their way two seconds to arrive. */
  async [Symbol.asyncDispose](): Promise<void> {
    await new Promise<void>((resolve) => {
      const cancel = this.#telemetry.clock.after(2_000, resolve);
      void Promise.all(this.#pending).then(cancel).then(resolve);
    });
  }

  #limitOf({ kind, metadata }: KubeObject): RateLimit {
    const key = metadata.uid ?? `${kind}/${keyOf(metadata)}`;
    const now = this.#telemetry.clock.now();
    const limit = this.#limits.get(key) ?? {
      tokens: burst,
      at: now,
      sending: Promise.resolve(),
    };
    limit.tokens = Math.min(limit.tokens + (now - limit.at) / refillMs, burst);
    limit.at = now;
    this.#limits.set(key, limit);
    return limit;
  }

  #describe(
    { apiVersion, kind, metadata }: KubeObject,
    { type = 'Normal', reason, message, component = this.#component }: EventDetails,
  ): Event {
    const { name, namespace, uid } = metadata;
    const digest = hash('sha256', JSON.stringify([component, uid, type, reason, message]));
    const stem = name
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .slice(0, 200)
      .replace(/^-|-$/g, '');
    const now = new Date().toISOString();
    return {
      apiVersion: Event.apiVersion,
      kind: Event.kind,
      metadata: {
        name: `${stem || 'object'}.${digest.slice(0, 16)}`,
        namespace: namespace ?? 'default',
      },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      type,
      reason,
      message: message.slice(0, 1024),
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
      source: { component },
      reportingComponent: component,
      reportingInstance: hostname(),
    };
  }

  async #send(event: Event): Promise<void> {
    try {
      await this.#client.create(event);
    } catch (error) {
      if (!(error instanceof AlreadyExistsError)) throw error;
      // The first patch also reads the count, which needs no right to get Events.
      const { count = 1 } = await this.#client.patch(event, { lastTimestamp: event.lastTimestamp });
      await this.#client.patch(event, { count: count + 1 });
    }
  }
}
