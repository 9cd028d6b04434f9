import {
  CustomResourceDefinition,
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
  type KubeClient,
} from 'coppice/kube';
import type { IssuedCertificates } from './options.ts';

/** A webhook configuration or CRD whose `caBundle` we maintain, as it was when it was read. */
export interface InjectionTarget {
  /** The bundle of each of its webhooks, in PEM. */
  readonly bundles: readonly string[];
  /** Rejects with `ConflictError` if the object has changed since. */
  inject(bundle: string): Promise<unknown>;
}

const decode = (caBundle = '') => Buffer.from(caBundle, 'base64').toString();
const encode = (bundle: string) => Buffer.from(bundle).toString('base64');

/** Reads each target by name, so that rights on those names are enough. */
export function readTargets(
  client: KubeClient,
  { validating = [], mutating = [], crds = [] }: IssuedCertificates['inject'],
): Promise<InjectionTarget>[] {
  return [
    ...validating.map((name) => readConfiguration(client, ValidatingWebhookConfiguration, name)),
    ...mutating.map((name) => readConfiguration(client, MutatingWebhookConfiguration, name)),
    ...crds.map((name) => readCrd(client, name)),
  ];
}

async function readConfiguration(
  client: KubeClient,
  kind: typeof ValidatingWebhookConfiguration,
  name: string,
): Promise<InjectionTarget> {
  const configuration = await client.get(kind, { name });
  const { webhooks = [], metadata } = configuration;
  return {
    bundles: webhooks.map(({ clientConfig }) => decode(clientConfig.caBundle)),
    inject: (bundle) =>
      client.patch(configuration, {
        metadata: { resourceVersion: metadata.resourceVersion },
        webhooks: webhooks.map((webhook) => ({
          ...webhook,
          clientConfig: { ...webhook.clientConfig, caBundle: encode(bundle) },
        })),
      }),
  };
}

async function readCrd(client: KubeClient, name: string): Promise<InjectionTarget> {
  const crd = await client.get(CustomResourceDefinition, { name });
  const clientConfig = crd.spec.conversion?.webhook?.clientConfig;
  return {
    bundles: clientConfig ? [decode(clientConfig.caBundle)] : [],
    inject: (bundle) =>
      client.patch(crd, {
        metadata: { resourceVersion: crd.metadata.resourceVersion },
        spec: { conversion: { webhook: { clientConfig: { caBundle: encode(bundle) } } } },
      }),
  };
}
