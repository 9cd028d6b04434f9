import { readFile } from 'node:fs/promises';

/** One line of the API server's audit log. */
export interface AuditEvent {
  auditID: string;
  /** A watch is logged twice: when it is accepted, and when it ends. */
  stage: 'ResponseStarted' | 'ResponseComplete' | 'Panic';
  verb: string;
  requestURI: string;
  user: { username: string; groups?: string[] };
  impersonatedUser?: { username: string };
  userAgent?: string;
  objectRef?: {
    apiGroup?: string;
    resource?: string;
    subresource?: string;
    namespace?: string;
    name?: string;
  };
  responseStatus?: { code?: number };
  requestReceivedTimestamp: string;
}

/** Records every request, without its body, except those of Kubernetes' own components. */
export const auditPolicy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    {
      level: 'None',
      users: ['system:apiserver', 'system:kube-controller-manager', 'egress-proxy'],
    },
    { level: 'None', userGroups: ['system:serviceaccounts:kube-system'] },
    { level: 'Metadata' },
  ],
};

export async function readAuditLog(file: string, user?: string): Promise<AuditEvent[]> {
  const lines = (await readFile(file, 'utf8')).split('\n');
  // What follows the last newline is still being written.
  lines.pop();
  return lines
    .filter((line) => user === undefined || line.includes(user))
    .map((line) => JSON.parse(line) as AuditEvent)
    .filter((event) => user === undefined || event.user.username === user);
}
