import { Webhooks } from 'coppice/controller';
import { crdOf, defineKind, kindOf, parseSelector, Pod } from 'coppice/kube';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { renderManifests } from './index.ts';

const definition = { group: 'example.com', kind: 'Pool', plural: 'pools', spec: z.object({}) };
const Pool = defineKind({ ...definition, version: 'v1', status: z.object({}) });
const PoolBeta = defineKind({ ...Pool.definition, version: 'v1beta1' });
const PoolAlpha = defineKind({ ...Pool.definition, version: 'v1alpha1' });
const allow = () => undefined;
const same = { toHub: (it) => it, fromHub: (it) => it };
const everything = { validating: ['pools'], mutating: ['pools'], crds: ['pools.example.com'] };
const hooks = (inject: object = everything, address?: string) =>
  new Webhooks({ address, certificates: { secret: 'tls', service: 'hooks', inject } });

function render({ kinds = [Pool], crds = [], settings, ...access }) {
  const code = { access: { name: 'pools', controls: [Pool], ...access }, kinds, crds };
  const manifests = renderManifests(code, settings);
  const find = (kind, name?) =>
    manifests.objects.find((it) => it.kind === kind && (!name || it.metadata.name === name));
  return { ...manifests, find };
}

test('an operator with no webhooks has no Service and no webhook port', () => {
  const { objects, find, notes } = render({});
  expect(objects.map(({ kind }) => kind).join(' ')).toBe(
    'Namespace CustomResourceDefinition ServiceAccount Role RoleBinding ClusterRole ClusterRole ' +
      'ClusterRole OperatorScope Deployment PodDisruptionBudget',
  );
  expect(find('Deployment').spec.template.spec.containers[0].ports).toHaveLength(1);
  expect(notes).toEqual([]);
});

test('the hub is stored, and the Service leads to the port in the code before pods are ready', () => {
  const webhooks = hooks(everything, ':8443').convert(Pool, PoolBeta, same);
  const { find } = render({ kinds: [PoolBeta, Pool], webhooks, settings: { namespace: 'ops' } });
  expect(find('CustomResourceDefinition').spec).toMatchObject({
    versions: [{ name: 'v1', storage: true }, { storage: false }],
    conversion: { webhook: { clientConfig: { service: { namespace: 'ops', name: 'hooks' } } } },
  });
  expect(find('Service').spec).toMatchObject({
    publishNotReadyAddresses: true,
    ports: [{ port: 443, targetPort: 'webhook' }],
  });
  expect(find('Deployment').spec.template.spec.containers[0].ports).toContainEqual({
    name: 'webhook',
    containerPort: 8443,
  });
});

test('a local port adds a Pod and changes nothing else, unless the code has a port of its own', () => {
  const settings = { localWebhookPort: 40123 };
  const webhooks = hooks().validate(Pool, allow);
  const { objects, find } = render({ webhooks, settings });
  expect(objects).toEqual([...render({ webhooks }).objects, find('Pod')]);
  expect(find('Pod').spec.containers[0].ports[1].containerPort).toBe(40123);
  expect(render({ webhooks: hooks(everything, ':8443'), settings }).find('Pod')).toBeUndefined();
});

test("a webhook on another's kind is called once in each subtree, and nowhere else", () => {
  const settings = { subtrees: ['a', 'a-child', 'b'] };
  const { find } = render({ webhooks: hooks().mutate(Pod, allow), settings });
  const { webhooks } = find('MutatingWebhookConfiguration');
  const callsIn = (...ancestors) => {
    const labels = Object.fromEntries(
      ancestors.map((it) => [`${it}.tree.hnc.x-k8s.io/depth`, '0']),
    );
    return webhooks.filter(({ namespaceSelector }) => parseSelector(namespaceSelector)(labels));
  };
  for (const calls of [callsIn('a'), callsIn('a', 'a-child'), callsIn('b', 'b-child')]) {
    expect(calls).toMatchObject([{ failurePolicy: 'Ignore' }]);
  }
  expect([...callsIn(), ...callsIn('c')]).toEqual([]);
});

test("a route's options reach its configuration, and similar paths have different names", () => {
  const options = { operations: ['DELETE'], failurePolicy: 'Fail', resources: ['as.b.io'] };
  const webhooks = hooks().validate('/a/b', allow, options).validate('/a.b', allow, options);
  const [first, second] = render({ webhooks }).find('ValidatingWebhookConfiguration').webhooks;
  expect(first).toMatchObject({
    failurePolicy: 'Fail',
    clientConfig: { service: { path: '/a/b' } },
    rules: [{ apiGroups: ['b.io'], apiVersions: ['*'], resources: ['as'], operations: ['DELETE'] }],
  });
  expect(first.name).not.toBe(second.name);
});

test('tenants may scale a kind, unless that would pass a webhook by', () => {
  const crd = crdOf(Pool);
  crd.spec.versions[0].subresources.scale = { specReplicasPath: '.spec.replicas' };
  const editable = (webhooks?) =>
    render({ crds: [crd], webhooks })
      .find('ClusterRole', 'pools.edit')
      .rules.flatMap(({ resources }) => resources);
  expect(editable()).toEqual(['pools', 'pools/scale']);
  expect(editable(hooks().validate(Pool, allow))).toEqual(['pools']);
});

test('tenants can only read a kind whose status is no subresource', () => {
  const crd = crdOf(Pool);
  delete crd.spec.versions[0].subresources;
  const { find, notes } = render({ crds: [crd] });
  expect(find('ClusterRole', 'pools.edit')).toBeUndefined();
  expect(find('ClusterRole', 'pools.view').rules[0].verbs).toEqual(['get', 'list', 'watch']);
  expect(notes).toEqual([expect.stringContaining('can only read pools.example.com')]);
});

test('a kind that is not exported gets no CRD, and a note', () => {
  const { find, notes } = render({ kinds: [] });
  expect(find('CustomResourceDefinition')).toBeUndefined();
  expect(notes).toEqual([expect.stringContaining('No module exports pools.example.com')]);
});

test('a kind in a group of which it controls nothing gets no CRD, unless that is exported', () => {
  const Theirs = defineKind({ ...Pool.definition, group: 'theirs.io' });
  const defined = ({ objects }) =>
    objects.filter(({ kind }) => kind === 'CustomResourceDefinition').map((it) => it.spec.group);
  const operator = { kinds: [Pool, Theirs], owns: [Theirs] };
  const manifests = render(operator);
  expect(defined(manifests)).toEqual(['example.com']);
  expect(manifests.requires).toEqual([{ group: 'theirs.io', resource: 'pools' }]);
  expect(manifests.notes).toEqual([expect.stringContaining('pools.theirs.io is left out')]);
  expect(defined(render({ ...operator, crds: [crdOf(Theirs)] }))).toContain('theirs.io');
});

const converting = (inject?) => hooks(inject).convert(Pool, PoolBeta, same);
test.each([
  [/inject\.validating/, { webhooks: hooks({}).validate(Pool, allow) }],
  [/inject\.crds/, { kinds: [Pool, PoolBeta], webhooks: converting({}) }],
  [/no conversion .* v1alpha1/, { kinds: [Pool, PoolBeta, PoolAlpha], webhooks: converting() }],
  [/several versions/, { kinds: [Pool, PoolBeta] }],
  [/exported twice/, { crds: [crdOf(Pool), crdOf(Pool)] }],
  [/\/any has no kind/, { webhooks: hooks().validate('/any', allow) }],
  [/plural is not known/, { webhooks: hooks().validate(kindOf('b.io/v1', 'A'), allow) }],
  [/certificates in files/, { webhooks: new Webhooks({ certificates: { dir: '/tls' } }) }],
  [/port of the metrics/, { webhooks: hooks(everything, ':8080') }],
  [/cannot set REDIS_URL/, { settings: { env: { REDIS_URL: 'redis://a' } } }],
  [/another --namespace than kube-system/, { name: 'kube' }],
  [/another --namespace than tenants/, { settings: { namespace: 'tenants' } }],
  [/one of Kubernetes' ClusterRoles/, { name: 'admin' }],
])('what could not work is refused: %s', (message, operator) => {
  expect(() => render(operator)).toThrow(message);
});
