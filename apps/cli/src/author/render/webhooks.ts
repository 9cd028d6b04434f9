import type { Access, IssuedCertificates, Webhooks } from 'coppice/controller';
import { MutatingWebhookConfiguration, Service } from 'coppice/kube';
import { ValidatingWebhookConfiguration } from 'coppice/kube';
import type { CustomResourceDefinition, KubeObject } from 'coppice/kube';
import { webhooksFor } from './admission.ts';
import { isConvertedBy } from './crds.ts';
import { podSelector } from './workload.ts';

/** An operator's webhooks, and where the API server reaches them. */
export interface WebhookServer extends Pick<Webhooks, 'registrations'> {
  service: { namespace: string; name: string };
  /** Undefined if the code gives no address, so that WEBHOOK_ADDRESS can. */
  port?: number;
  inject: IssuedCertificates['inject'];
}

/** Undefined if `access` has no webhooks. Throws if they cannot be reached through a Service. */
export function webhookServerOf(access: Access, namespace: string): WebhookServer | undefined {
  if (!access.webhooks) return undefined;
  const webhooks: Pick<Webhooks, 'certificates'> & Partial<Webhooks> = access.webhooks;
  const { certificates, registrations, address } = webhooks;
  if (!registrations) {
    throw new Error('access.webhooks must be a Webhooks, from a Coppice as new as this command');
  }
  if ('dir' in certificates || !certificates.service) {
    throw new Error(
      'the webhooks need certificates: { secret, service, inject }; for certificates in files, ' +
        'use "coppice crd" and "coppice rbac", and register the webhooks yourself',
    );
  }
  const { service: name, inject } = certificates;
  const port = address?.port;
  if (port === 0) throw new Error('the webhooks have the port 0; leave their address out');
  return { registrations, service: { namespace, name }, port, inject };
}

const configurationKinds = [
  ['mutating', MutatingWebhookConfiguration],
  ['validating', ValidatingWebhookConfiguration],
] as const;

/**
 * The Service and the webhook configurations. None has a `caBundle`, so applying them again leaves
 * the injected one. Throws if the operator would not inject one where it is needed.
 */
export function renderWebhooks(
  server: WebhookServer,
  operator: { name: string; crds: CustomResourceDefinition[]; subtrees: readonly string[] },
): KubeObject[] {
  const { service, inject } = server;
  const { name, crds, subtrees } = operator;
  const converted = crds.filter((crd) => isConvertedBy(service, crd));
  for (const { metadata } of converted) {
    if (inject.crds?.includes(metadata.name)) continue;
    throw new Error(`add "${metadata.name}" to the webhooks' certificates.inject.crds`);
  }
  const settings = { service, subtrees, ownResources: crds.map(({ metadata }) => metadata.name) };
  const configurations = configurationKinds.flatMap(([type, kind]) => {
    const webhooks = server.registrations.flatMap((route) =>
      route.type === type ? webhooksFor(route, settings) : [],
    );
    const [configuration] = inject[type] ?? [];
    if (webhooks.length === 0) return [];
    if (configuration) return [{ ...kind, metadata: { name: configuration }, webhooks }];
    throw new Error(`add "${name}" to the webhooks' certificates.inject.${type}`);
  });
  const spec: Service['spec'] = {
    selector: podSelector(name),
    // By name, so that each pod is called on its own port while a new one rolls out.
    ports: [{ name: 'webhook', port: 443, targetPort: 'webhook' }],
    // A pod is ready once it has listed its kinds, and that list may itself need conversion.
    ...(converted.length > 0 && { publishNotReadyAddresses: true }),
  };
  const objects = [{ ...Service, metadata: service, spec }, ...configurations];
  return objects;
}
