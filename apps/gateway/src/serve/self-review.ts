import { ignoring } from '#base';
import { UnknownKindError } from 'coppice/kube';
import * as z from 'zod';
import { jsonChoices } from '../plan/query.ts';
import { isNamespaces } from '../plan/target.ts';
import type { Call } from './call.ts';
import { readWhole, sendUpstream } from './forward.ts';
import type { Services } from './services.ts';

/** A grant is nearly always the same throughout a scope, so a few namespaces stand for them all. */
const maxNamespacesAsked = 32;

/** A refusal of a list or watch in all namespaces. */
const RefusedEverywhere = z.looseObject({
  spec: z.looseObject({
    resourceAttributes: z.looseObject({
      verb: z.enum(['list', 'watch']),
      group: z.string().optional(),
      resource: z.string(),
      namespace: z.literal('').optional(),
      subresource: z.literal('').optional(),
    }),
  }),
  status: z.looseObject({ allowed: z.literal(false) }),
});
type Review = z.output<typeof RefusedEverywhere>;

const Verdict = z.object({ status: z.object({ allowed: z.boolean() }) });

/**
 * Answers "may I list or watch this in all namespaces?" as such a request to the gateway would fare.
 * The server's answer repeats the question in JSON, even if that was sent as protobuf.
 */
export async function serveSelfReview(services: Services, call: Call): Promise<void> {
  call.route = 'forward';
  const body = await call.readBody(services.limits.requestBytes);
  const accept = jsonChoices(call.accept).join() || call.accept;
  const answer = await readWhole(await sendUpstream(services, call, { body, accept }));
  const isJson = answer.headers['content-type']?.startsWith('application/json');
  const { data: review } = RefusedEverywhere.safeParse(
    isJson && JSON.parse(answer.body.toString()),
  );
  const status = {
    allowed: true,
    reason: 'coppice gateway: allowed in the namespaces of the scope',
  };
  const isAllowed = review && (await isAllowedInScope(services, call, review));
  call.send(
    answer.status,
    isAllowed ? JSON.stringify({ ...review, status }) : answer.body,
    answer.headers,
  );
}

async function isAllowedInScope(
  { client, views }: Services,
  { path, signal }: Call,
  review: Review,
) {
  const { resourceAttributes } = review.spec;
  const { group, resource } = resourceAttributes;
  const found = await client.discovery
    .resolve({ group, resource })
    .catch(ignoring(UnknownKindError));
  if (found?.resource !== resource) return false;
  if (!found.namespaced) return isNamespaces(found);
  const ask = async (namespace: string) => {
    const body = { spec: { resourceAttributes: { ...resourceAttributes, namespace } } };
    return Verdict.parse(await client.request({ method: 'POST', path, body, signal })).status
      .allowed;
  };
  const step = Math.ceil(views.namespaces.size / maxNamespacesAsked);
  const [first, ...others] = [...views.namespaces].filter((_, index) => index % step === 0);
  return (
    first === undefined || (await ask(first)) || (await Promise.all(others.map(ask))).includes(true)
  );
}
