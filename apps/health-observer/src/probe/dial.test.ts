import 'reflect-metadata';
import { KeyObject } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import * as x509 from '@peculiar/x509';
import { createTelemetry } from 'coppice/telemetry';
import { expect, test } from 'vitest';
import { SecretCache } from './credentials.ts';
import { get } from './dial.ts';

async function certify(name, issuer?) {
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(signingAlgorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${issuer?.name ?? name}`,
    publicKey: keys.publicKey,
    signingKey: (issuer ?? keys).privateKey,
    signingAlgorithm,
    extensions: [new x509.BasicConstraintsExtension(name !== 'search')],
  });
  return { name, ...keys, cert: certificate.toString() };
}

test("a Secret's ca.crt may be an intermediate, which vouches only for what it signed", async () => {
  const root = await certify('root');
  const intermediate = await certify('intermediate', root);
  const { cert, privateKey } = await certify('search', intermediate);
  const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' });
  await using server = createServer({ cert, key }, (_request, response) => response.end('up'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  async function probe(ca) {
    const secrets = new SecretCache({
      client: { find: async () => ({ data: { 'ca.crt': btoa(ca.cert) } }) },
      telemetry: createTelemetry(),
      tenantOf: (namespace) => namespace,
    });
    const credentials = await secrets.get({ namespace: 'a', name: 'login' }, 60_000);
    const target = { path: '/', serverName: 'search', port, secure: true, wantsBody: true };
    return get(connect(port, '127.0.0.1'), { ...target, ...credentials, onRead: () => undefined });
  }
  expect(await probe(intermediate)).toBe('up');
  await expect(probe(await certify('sibling', root))).rejects.toThrow(/issuer certificate/);
});
