import { describeKind, groupOf, keyOf, type Kind, type KubeObject } from 'coppice/kube';
import { z } from 'zod';
import { Denial } from './admission.ts';
import { parseReview, type CallContext } from './route.ts';

/**
 * A converted object. `apiVersion` and `kind` are filled in; of its metadata, only these can
 * change.
 */
export type Converted<T extends KubeObject> = Omit<T, keyof KubeObject> & {
  metadata?: Pick<KubeObject['metadata'], 'labels' | 'annotations'>;
};

/**
 * How to convert between a kind's hub version and one other. A round trip must lose nothing. Any
 * error fails the conversion, and the user sees its message only if it is a {@link Denial}.
 */
export interface Conversion<Hub extends KubeObject, Spoke extends KubeObject> {
  toHub(object: Spoke, context: CallContext): Converted<Hub> | Promise<Converted<Hub>>;
  fromHub(object: Hub, context: CallContext): Converted<Spoke> | Promise<Converted<Spoke>>;
}

const conversionReview = z.object({
  apiVersion: z.literal('apiextensions.k8s.io/v1'),
  kind: z.literal('ConversionReview'),
  request: z.object({
    uid: z.string(),
    desiredAPIVersion: z.string(),
    objects: z.array(
      z.looseObject({
        apiVersion: z.string(),
        kind: z.string(),
        metadata: z.custom<KubeObject['metadata']>((value) => value instanceof Object),
      }),
    ),
  }),
});

/** Converts among the versions of any number of kinds, each by way of its hub. */
export class Converter {
  /** Each kind's hub version, by group and kind. */
  readonly #hubs = new Map<string, string>();
  readonly #spokes = new Map<string, Conversion<KubeObject, KubeObject>>();

  add<Hub extends KubeObject, Spoke extends KubeObject>(
    hub: Kind<Hub>,
    spoke: Kind<Spoke>,
    conversion: Conversion<Hub, Spoke>,
  ): void {
    const invalid = (why: string) =>
      new TypeError(
        `cannot convert between ${describeKind(hub)} and ${describeKind(spoke)}: ${why}`,
      );
    if (groupKindOf(hub) !== groupKindOf(spoke) || hub.apiVersion === spoke.apiVersion) {
      throw invalid('they must be two versions of one kind');
    }
    const known = this.#hubs.get(groupKindOf(hub)) ?? hub.apiVersion;
    if (known !== hub.apiVersion) throw invalid(`the hub of this kind is ${known}; give it first`);
    if (this.#spokes.has(describeKind(spoke))) throw invalid('they have a conversion already');
    this.#hubs.set(groupKindOf(hub), hub.apiVersion);
    this.#spokes.set(describeKind(spoke), conversion);
  }

  /** Objects are not parsed: one stored object that failed its schema would break every list. */
  async answer(body: unknown, context: CallContext): Promise<object> {
    const { request, ...envelope } = parseReview(conversionReview, body, 'a v1 ConversionReview');
    const { uid, objects, desiredAPIVersion } = request;
    const convertedObjects: KubeObject[] = [];
    for (const object of objects) {
      context.signal.throwIfAborted();
      try {
        convertedObjects.push(await this.#convert(object, desiredAPIVersion, context));
      } catch (err) {
        const key = keyOf(object.metadata);
        context.log.error({ err, kind: describeKind(object), key }, 'conversion failed');
        const why = err instanceof Denial ? err.message : "the webhook's log says why";
        const message = `cannot convert ${object.kind} "${key}" to ${desiredAPIVersion}: ${why}`;
        return { ...envelope, response: { uid, result: { status: 'Failure', message } } };
      }
    }
    return { ...envelope, response: { uid, result: { status: 'Success' }, convertedObjects } };
  }

  async #convert(object: KubeObject, wanted: string, context: CallContext): Promise<KubeObject> {
    if (object.apiVersion === wanted) return object;
    const hub = this.#hubs.get(groupKindOf(object));
    const { kind } = object;
    const spoke = (apiVersion: string) => {
      const found = this.#spokes.get(describeKind({ apiVersion, kind }));
      if (!found) throw new Denial(`no conversion is registered for ${apiVersion}`);
      return found;
    };
    const fromHub = object.apiVersion === hub;
    const { metadata, ...body } = await (fromHub
      ? spoke(wanted).fromHub(object, context)
      : spoke(object.apiVersion).toHub(object, context));
    const { labels, annotations } = { ...object.metadata, ...metadata };
    const converted = {
      ...body,
      apiVersion: fromHub ? wanted : (hub ?? wanted),
      kind,
      metadata: { ...object.metadata, labels, annotations },
    };
    return this.#convert(converted, wanted, context);
  }
}

function groupKindOf({ apiVersion, kind }: Kind<KubeObject>): string {
  return `${groupOf(apiVersion)}/${kind}`;
}
