import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';
import {
  Pod,
  ResourceQuota,
  Secret,
  ValidatingWebhookConfiguration,
  type KubeClient,
  type KubeObject,
} from 'coppice/kube';
import { HierarchicalResourceQuota, SubnamespaceAnchor } from 'coppice/tenancy';
import { until } from 'coppice/testing';
import { expect } from 'vitest';
import { admin, create, find, grow, manifest, outcome } from '../hierarchy/cluster.fixture.ts';
import { statusOf, userOf } from '../hierarchy/cluster.fixture.ts';

export const Budget = HierarchicalResourceQuota;
export const quotaName = 'hrq.hnc.x-k8s.io';

export const held = { metadata: { finalizers: ['example.com/held'] } };
export const released = { metadata: { finalizers: null } };

/** A tenant with these subnamespaces, and a client that is its admin and nothing more. */
export async function team(name: string, ...children: string[]): Promise<KubeClient> {
  await grow('tenants', name);
  const client = await userOf(`${name}-admin`, [name]);
  await Promise.all(children.map((child) => subnamespace(client, name, child)));
  return client;
}

/** Resolves once `client` can work in the new namespace. */
export async function subnamespace(client: KubeClient, parent: string, name: string) {
  await client.create(manifest(SubnamespaceAnchor, `${parent}/${name}`));
  await until(`${name} to be Ok`, async () => (await statusOf(`${parent}/${name}`)) === 'Ok');
  await until(`the rights in ${name}`, () => client.list(Secret, { namespace: name }));
}

export const setBudget = (key: string, hard: object, scopeSelector?: object) =>
  create(Budget, key, { spec: { hard, scopeSelector } });

const usedOf = async (key: string) => (await find(Budget, key))?.status?.used;
export const expectUsed = (key: string, used: object) =>
  expect.poll(() => usedOf(key)).toEqual(used);
export const quotaIn = (namespace: string) => find(ResourceQuota, `${namespace}/${quotaName}`);

export const quotaNamesIn = async (namespace: string) =>
  (await admin.list(ResourceQuota, { namespace })).items.map(({ metadata }) => metadata.name);

/**
 * What comes of a create. Kubernetes gives up on any quota, a plain one too, that its own recount
 * changes three times during a charge, and tells the client to try again.
 */
export async function tryToCreate(client: KubeClient, object: KubeObject): Promise<string> {
  for (;;) {
    const answer = await outcome(client.create(object));
    if (!answer.includes('Operation cannot be fulfilled on resourcequotas')) return answer;
  }
}

export const addSecret = (client: KubeClient, key: string) =>
  tryToCreate(client, manifest(Secret, key));

export function addPod(client: KubeClient, key: string, requests: object, spec: object = {}) {
  const containers = [{ name: 'main', image: 'localhost/none', resources: { requests } }];
  return tryToCreate(client, manifest(Pod, key, { spec: { containers, ...spec } }));
}

/** Waits until a create is admitted. */
export const untilAllowed = (attempt: () => Promise<string>) =>
  expect.poll(attempt).toBe('allowed');

export const exceeded = /exceeded (hierarchical )?quota/;

/** Sends the sandbox's webhook a review that claims to be a cluster admin's, and gives the response. */
export async function callWebhook(
  path: string,
  resource: string,
  object: KubeObject,
  oldObject?: KubeObject,
) {
  const configuration = await find(ValidatingWebhookConfiguration, 'coppice-hierarchy');
  const { url, caBundle = '' } = configuration?.webhooks?.[0]?.clientConfig ?? {};
  const [version, group = ''] = object.apiVersion.split('/').reverse();
  const { namespace, name } = object.metadata;
  const review = {
    ...{ uid: 'call', namespace, name, object, oldObject },
    operation: oldObject ? 'UPDATE' : 'CREATE',
    kind: { group, version, kind: object.kind },
    resource: { group, version, resource },
    userInfo: { username: 'system:apiserver', groups: ['system:masters'] },
  };
  const headers = { 'content-type': 'application/json' };
  const call = request(new URL(path, url), {
    method: 'POST',
    headers,
    ca: Buffer.from(caBundle, 'base64'),
  });
  call.end(
    JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: review }),
  );
  const [answer] = (await once(call, 'response')) as [IncomingMessage];
  return ((await json(answer)) as { response: object }).response;
}
