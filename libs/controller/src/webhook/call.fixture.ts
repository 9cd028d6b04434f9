import { writeFile } from 'node:fs/promises';
import { request, type RequestOptions } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { issueCertificate } from '#base';
import { ConfigMap } from 'coppice/kube';

export const host = '127.0.0.1';
export const address = { host, port: 0 };

/** An AdmissionReview of a new ConfigMap. */
export const review = (fields = {}) => ({
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  request: {
    uid: 'u',
    operation: 'CREATE',
    kind: { group: '', version: 'v1', kind: 'ConfigMap' },
    resource: { group: '', version: 'v1', resource: 'configmaps' },
    userInfo: {},
    object: { ...ConfigMap, metadata: { name: 'c' } },
    ...fields,
  },
});

/** Issues a certificate into `dir`, and gives it. */
export async function writeCertificate(dir: string) {
  const { cert, key } = await issueCertificate([host], 3_600_000);
  await writeFile(join(dir, 'tls.key'), key);
  await writeFile(join(dir, 'tls.crt'), cert);
  return cert;
}

/** Calls a webhook on a connection of its own. The body is sent in chunks, with no length. */
export function call(options: RequestOptions, body: unknown) {
  const headers = { 'content-type': 'application/json', ...options.headers };
  return new Promise<{ status?: number; text: string }>((resolve, reject) => {
    const sent = request(
      { host, method: 'POST', agent: false, ...options, headers },
      (response) => {
        text(response).then((text) => resolve({ status: response.statusCode, text }), reject);
      },
    ).on('error', reject);
    sent.write(typeof body === 'string' ? body : JSON.stringify(body));
    sent.end();
  });
}

/** The certificate that a server presents to a new connection, trusted or not. */
export function presented(port: number) {
  return new Promise<string>((resolve, reject) => {
    const socket = connect({ host, port, rejectUnauthorized: false }, () => {
      resolve(String(socket.getPeerX509Certificate()));
      socket.end();
    }).on('error', reject);
  });
}
