import { createHash } from 'node:crypto';
import { resourceOf, type AdmissionRegistration } from 'coppice/controller';
import { messageOf, type ValidatingWebhookConfiguration } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';

type Webhook = NonNullable<ValidatingWebhookConfiguration['webhooks']>[number];

export interface AdmissionSettings {
  service: { namespace: string; name: string };
  /** The names of the operator's own CRDs. */
  ownResources: readonly string[];
  subtrees: readonly string[];
}

/**
 * The entries of a webhook configuration for one route. A webhook on the operator's own kinds is
 * called in every namespace, and fails closed. Any other is called only in its subtrees, and fails
 * open, so that a dead operator blocks nothing that is not its own.
 */
export function webhooksFor(route: AdmissionRegistration, settings: AdmissionSettings): Webhook[] {
  const { path, kind, operations = ['CREATE', 'UPDATE'] } = route;
  const { service, ownResources, subtrees } = settings;
  const resources = resourcesOf(route);
  const isOwn = resources.every(({ group, resource }) =>
    ownResources.includes(`${resource}.${group}`),
  );
  const webhook = {
    admissionReviewVersions: ['v1'],
    sideEffects: 'NoneOnDryRun',
    failurePolicy: route.failurePolicy ?? (isOwn ? 'Fail' : 'Ignore'),
    timeoutSeconds: isOwn ? 10 : 5,
    clientConfig: { service: { ...service, path } },
    rules: resources.map(({ group, resource }) => ({
      apiGroups: [group],
      apiVersions: [kind?.apiVersion.replace(/.*\//, '') ?? '*'],
      resources: [resource],
      operations: [...operations],
    })),
  };
  const name = `${labelOf(path)}.${service.name}.${service.namespace}`;
  if (isOwn) return [{ name, ...webhook }];

  // A selector has no "or", so each subtree has an entry, which leaves out the earlier ones.
  const inTree = (operator: string) => (top: string) => ({
    key: top + hnc.labels.depthSuffix,
    operator,
  });
  return subtrees.map((top, index) => ({
    name: `${top}.${name}`,
    ...webhook,
    namespaceSelector: {
      matchExpressions: [
        inTree('Exists')(top),
        ...subtrees.slice(0, index).map(inTree('DoesNotExist')),
      ],
    },
  }));
}

/** What the route is called for. Throws if neither its kind nor its options say. */
export function resourcesOf({ path, kind, resources }: AdmissionRegistration) {
  const remedy = 'give it the option resources: ["PLURAL.GROUP"]';
  const refs = resources ?? (kind ? [kind] : []);
  if (refs.length === 0) throw new Error(`the webhook on ${path} has no kind; ${remedy}`);
  try {
    return refs.map(resourceOf);
  } catch (cause) {
    const problem = resources ? messageOf(cause) : `its kind's plural is not known; ${remedy}`;
    throw new Error(`cannot register the webhook on ${path}: ${problem}`, { cause });
  }
}

/** A DNS label that no other path has. Users see it in each denial. */
function labelOf(path: string): string {
  const text = path.slice(1);
  if (/^[a-z\d-]{1,61}$/.test(text)) return text;
  const hash = createHash('sha256').update(path).digest('hex').slice(0, 8);
  return `${text.replace(/[./]/g, '-').slice(0, 52)}-${hash}`;
}
