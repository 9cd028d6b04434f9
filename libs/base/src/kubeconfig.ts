import { stringify } from 'yaml';

interface Client {
  request(request: { method: 'POST'; path: string; body: object }): Promise<unknown>;
}

const yearInSeconds = 365 * 24 * 3600;

/** A kubeconfig with one cluster, user and context, each called `name`. `ca` is in PEM. */
export function kubeconfigText(
  { url, ca, token }: { url: string; ca: string; token: string },
  { name = 'coppice', namespace }: { name?: string; namespace?: string } = {},
): string {
  const authority = Buffer.from(ca).toString('base64');
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: { server: url, 'certificate-authority-data': authority } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
  };
  return stringify(config, { compat: 'yaml-1.1', lineWidth: 0 });
}

/** A service account's token for a local kubeconfig. It lasts a year, since nothing renews it. */
export async function requestToken(
  client: Client,
  { namespace, name }: { namespace: string; name: string },
): Promise<string> {
  const answer = await client.request({
    method: 'POST',
    path: `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
    body: { spec: { expirationSeconds: yearInSeconds } },
  });
  return (answer as { status: { token: string } }).status.token;
}
