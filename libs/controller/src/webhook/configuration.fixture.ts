import { host } from './call.fixture.ts';

interface Hook {
  port: number;
  path: string;
  group: string;
  resource: string;
  failurePolicy?: string;
}

/** A webhook configuration that is named after the one namespace that it applies to. */
export function configuration(type: 'Validating' | 'Mutating', namespace: string, hooks: Hook[]) {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${type}WebhookConfiguration`,
    metadata: { name: namespace },
    webhooks: hooks.map(({ port, path, group, resource, failurePolicy }, index) => ({
      name: `hook-${index}.test.coppice.dev`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      timeoutSeconds: 30,
      failurePolicy,
      clientConfig: { url: `https://${host}:${port}${path}` },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [{ apiGroups: [group], apiVersions: ['*'], resources: [resource], operations: ['*'] }],
    })),
  };
}
