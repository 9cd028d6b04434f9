import { isDeepStrictEqual } from 'node:util';
import {
  describeKind,
  messageOf,
  SchemaError,
  stringifyJson,
  throughJson,
  type Kind,
  type KubeObject,
} from 'coppice/kube';
import { z } from 'zod';
import {
  Denial,
  type AdmissionRequest,
  type Mutator,
  type RequestDetails,
  type Validator,
} from './admission.ts';
import { diff } from './json-patch.ts';
import { HttpError, parseReview, type Route } from './route.ts';

const object = z.custom<KubeObject>((value) => typeof value === 'object' && value !== null);
const groupVersion = z.object({ group: z.string().default(''), version: z.string() });
const details = z.object({
  uid: z.string(),
  kind: groupVersion.extend({ kind: z.string() }),
  resource: groupVersion.extend({ resource: z.string() }),
  subResource: z.string().optional(),
  name: z.string().default(''),
  namespace: z.string().optional(),
  dryRun: z.boolean().default(false),
  userInfo: z.object({
    username: z.string().default(''),
    uid: z.string().optional(),
    groups: z.array(z.string()).default([]),
    extra: z.record(z.string(), z.array(z.string())).optional(),
  }),
});
const admissionReview = z.object({
  apiVersion: z.literal('admission.k8s.io/v1'),
  kind: z.literal('AdmissionReview'),
  request: z.discriminatedUnion('operation', [
    details.extend({ operation: z.literal('CREATE'), object }),
    details.extend({ operation: z.literal('UPDATE'), object, oldObject: object }),
    details.extend({ operation: z.literal('DELETE'), oldObject: object }),
    details.extend({ operation: z.literal('CONNECT') }),
  ]),
});

type Decide = (request: AdmissionRequest<KubeObject>) => Promise<object | undefined>;

/** Answers AdmissionReviews with `validate`. An object that fails its schema is denied first. */
export function validatingHandler<T extends KubeObject>(
  kind: Kind<T> | undefined,
  validate: Validator<T>,
) {
  return admissionHandler(kind, async (raw) => {
    const { request, parseError, oldParseError } = parseObjects(kind, raw);
    // An object that is already invalid must still be able to lose its finalizers, or be fixed.
    if (parseError && !addsNoProblem(parseError, oldParseError))
      throw new Denial(messageOf(parseError), { code: 422 });
    await validate(request);
    return undefined;
  });
}

/**
 * Answers AdmissionReviews with `mutate`. It gets invalid objects too, since it may complete them.
 */
export function mutatingHandler<T extends KubeObject>(
  kind: Kind<T> | undefined,
  mutate: Mutator<T>,
) {
  return admissionHandler(kind, async (raw) => {
    const before = structuredClone(raw.object);
    const { request, parseError } = parseObjects(kind, raw);
    if (request.operation === 'DELETE' || request.operation === 'CONNECT') return undefined;
    let after: unknown;
    try {
      after = await mutate(request);
    } catch (error) {
      // A TypeError on an invalid object most likely comes from reading a field that is missing.
      throw parseError && error instanceof TypeError
        ? new Denial(messageOf(parseError), { code: 422 })
        : error;
    }
    const operations = diff(before, throughJson(after ?? request.object));
    if (operations.length === 0) return undefined;
    return {
      patchType: 'JSONPatch',
      patch: Buffer.from(stringifyJson(operations)).toString('base64'),
    };
  });
}

/** A deeper object could overflow the stack, and a webhook that fails open would then admit it. */
const maxDepth = 500;

/** An object that was too deep already is let through, so that it can still be finalized. */
function isTooDeep(request: object): boolean {
  const { object, oldObject }: { object?: unknown; oldObject?: unknown } = request;
  const exceeds = (value: unknown, left: number): boolean =>
    typeof value === 'object' &&
    value !== null &&
    (left === 0 || Object.values(value).some((field) => exceeds(field, left - 1)));
  return exceeds(object, maxDepth) && !exceeds(oldObject, maxDepth);
}

function admissionHandler(expected: Kind<KubeObject> | undefined, decide: Decide): Route['answer'] {
  return async (body, context) => {
    const { request, ...envelope } = parseReview(admissionReview, body, 'a v1 AdmissionReview');
    const { uid, operation, namespace, name, kind } = request;
    const sent = [kind.group, kind.version, kind.kind].filter(Boolean).join('/');
    if (expected && sent !== describeKind(expected)) {
      throw new HttpError(400, `this path is for ${describeKind(expected)}, not for ${sent}`);
    }
    const warnings: string[] = [];
    const extras: Pick<RequestDetails, 'log' | 'warn'> = {
      log: context.log.child({ request: { uid, operation, kind: sent, namespace, name } }),
      warn: (message) => warnings.push(message.replace(/\p{Cc}+/gu, ' ')),
    };
    try {
      if (isTooDeep(request))
        throw new Denial(`the object is nested more than ${maxDepth} deep`, { code: 422 });
      const patch = await decide({ ...request, ...context, ...extras });
      return { ...envelope, response: { uid, allowed: true, warnings, ...patch } };
    } catch (error) {
      if (!(error instanceof Denial)) throw error;
      const { code, reason, message } = error;
      extras.log.debug({ code, why: message }, 'request denied');
      const status = { code, reason, message };
      return { ...envelope, response: { uid, allowed: false, warnings, status } };
    }
  };
}

/**
 * Parses a request's objects. One that fails is passed on unparsed, and its error is returned too.
 */
function parseObjects<T extends KubeObject>(
  kind: Kind<T> | undefined,
  raw: AdmissionRequest<KubeObject>,
) {
  const tryParse = (value: KubeObject | undefined): [KubeObject | undefined, unknown?] => {
    try {
      return [value && kind?.parse ? kind.parse(value) : value];
    } catch (error) {
      return [value, error];
    }
  };
  const [object, parseError] = tryParse(raw.object);
  const [oldObject, oldParseError] = tryParse(raw.oldObject);
  return {
    request: { ...raw, object, oldObject } as AdmissionRequest<T>,
    parseError,
    oldParseError,
  };
}

function addsNoProblem(parseError: unknown, oldParseError: unknown): boolean {
  return (
    parseError instanceof SchemaError &&
    oldParseError instanceof SchemaError &&
    parseError.problems.every((now) =>
      oldParseError.problems.some((old) => isDeepStrictEqual(now, old)),
    )
  );
}
