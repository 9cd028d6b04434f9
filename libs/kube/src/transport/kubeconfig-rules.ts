import type { ClusterEntry, ExecConfig, UserEntry } from './kubeconfig-file.ts';

const execV1 = 'client.authentication.k8s.io/v1';
const execV1beta1 = 'client.authentication.k8s.io/v1beta1';

/** Why kubectl would refuse to use this cluster, if it would. */
export function clusterProblem(cluster: ClusterEntry): string | undefined {
  const [file, data] = [cluster['certificate-authority'], cluster['certificate-authority-data']];
  if (file && data) return 'has both certificate-authority and certificate-authority-data';
  if ((file || data) && cluster['insecure-skip-tls-verify'])
    return 'has both a certificate authority and insecure-skip-tls-verify';
  return undefined;
}

/** Why kubectl would refuse to be this user, if it would. */
export function userProblem(user: UserEntry): string | undefined {
  if ((user.token || user.tokenFile) && user.username) return 'has both a token and a username';
  if (user['client-certificate'] || user['client-certificate-data']) {
    for (const field of ['client-certificate', 'client-key'] as const) {
      if (user[field] && user[`${field}-data`]) return `has both ${field} and ${field}-data`;
    }
    if (!user['client-key'] && !user['client-key-data'])
      return 'has a client certificate, but neither client-key nor client-key-data';
  }
  const hasExtra = Object.keys(user['as-user-extra'] ?? {}).length > 0;
  if (!user.as && (user['as-uid'] || user['as-groups']?.length || hasExtra))
    return 'has as-uid, as-groups or as-user-extra, but no "as" to name a user';
  const provider = user['auth-provider'];
  if (provider && user.exec) return 'has both auth-provider and exec';
  if (provider && provider.name !== 'oidc')
    return `has the auth-provider ${JSON.stringify(provider.name)}; use "oidc" or an exec plugin`;
  return user.exec ? execProblem(user.exec) : undefined;
}

function execProblem({ command, apiVersion, env, interactiveMode }: ExecConfig) {
  if (!command) return 'has no exec.command';
  if (apiVersion !== execV1 && apiVersion !== execV1beta1)
    return `needs an exec.apiVersion of ${execV1} or ${execV1beta1}`;
  if (env?.some(({ name }) => !name)) return 'has an entry with no name in exec.env';
  const isValid = interactiveMode
    ? ['Never', 'IfAvailable', 'Always'].includes(interactiveMode)
    : apiVersion === execV1beta1;
  return isValid ? undefined : 'needs an exec.interactiveMode of Never, IfAvailable or Always';
}
