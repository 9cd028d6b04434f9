// Three CRDs in the style of other projects' operators.
const string = { type: 'string' };
const integer = { type: 'integer', format: 'int32' };
const boolean = { type: 'boolean' };
const object = (properties, rest = {}) => ({ type: 'object', properties, ...rest });
const list = (items) => ({ type: 'array', items, maxItems: 16 });
const mapOf = (additionalProperties) => ({ type: 'object', additionalProperties });
const oneOf = (...choices) => ({ type: 'string', enum: choices });
const intOrString = { anyOf: [{ type: 'integer' }, string], 'x-kubernetes-int-or-string': true };
const anything = { 'x-kubernetes-preserve-unknown-fields': true };

const selector = object({
  matchLabels: mapOf(string),
  matchExpressions: list(
    object(
      { key: string, operator: oneOf('In', 'NotIn', 'Exists'), values: list(string) },
      { required: ['key', 'operator'] },
    ),
  ),
});
const probe = object({
  httpGet: object({ path: string, port: intOrString, scheme: oneOf('HTTP', 'HTTPS') }),
  exec: object({ command: list(string) }),
  periodSeconds: integer,
});
const keyRef = object({ name: string, key: string, optional: boolean }, { required: ['key'] });
const container = object(
  {
    name: string,
    image: string,
    env: list(object({ name: string, value: string, valueFrom: object({ secretKeyRef: keyRef }) })),
    resources: object({ limits: mapOf(intOrString), requests: mapOf(intOrString) }),
    livenessProbe: probe,
    readinessProbe: probe,
    startupProbe: probe,
  },
  { required: ['name'] },
);
const pod = object({
  containers: list(container),
  initContainers: list(container),
  affinity: object({ required: list(object({ selector, topologyKey: string })) }),
  nodeSelector: mapOf(string),
});
const status = object({
  phase: oneOf('Pending', 'Running', 'Failed'),
  conditions: list(object({ type: string, status: oneOf('True', 'False', 'Unknown') })),
});

function crd(group, kind, specs) {
  const plural = `${kind.toLowerCase()}s`;
  const versions = Object.entries(specs).map(([name, spec], index) => {
    const properties = {
      apiVersion: string,
      kind: string,
      metadata: { type: 'object' },
      spec,
      status,
    };
    const description = `A ${kind}. It matches paths like */*, and says \`so\`.`;
    const openAPIV3Schema = object(properties, { required: ['metadata', 'spec'], description });
    return { name, served: true, storage: index === 0, schema: { openAPIV3Schema } };
  });
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  };
}

const pool = object({ replicas: integer, maxUnavailable: intOrString, template: pod });
const broker = object(
  {
    mode: { ...oneOf('single', 'quorum'), default: 'single' },
    pools: mapOf(pool),
    config: { type: 'object', ...anything },
    plugins: list(object({ name: string }, { ...anything, required: ['name'] })),
    retention: { type: 'string', nullable: true },
    level: { type: 'integer', enum: [1, 2, 3] },
  },
  { required: ['pools'] },
);
const step = object({
  name: string,
  when: oneOf('always', 'on-failure', ''),
  container,
  inputs: mapOf(anything),
  manifest: { type: 'object', 'x-kubernetes-embedded-resource': true, ...anything },
});
const rule = object({
  'match-host': string,
  class: oneOf('internal', "it's public"),
  backends: list(object({ name: string, port: intOrString, weight: { type: 'number' } })),
  headers: mapOf(list(string)),
});

export const crds = [
  crd('brokers.test.coppice.dev', 'Cluster', { v1: broker, v1beta1: object({ pool }) }),
  crd('ci.test.coppice.dev', 'Pipeline', { v1: object({ stages: list(list(step)), agent: pod }) }),
  crd('edge.test.coppice.dev', 'Cluster', {
    v2: object({ rules: list(rule), selector, proxy: pod }, { oneOf: [{ required: ['rules'] }] }),
  }),
];
