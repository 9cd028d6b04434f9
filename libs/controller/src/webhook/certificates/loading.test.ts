import { X509Certificate } from 'node:crypto';
import { issueCertificate } from '#base';
import { expect, test } from 'vitest';
import '../index.ts';

test('the X.509 library is loaded only to issue, and what it issues can sign nothing', async () => {
  expect(Reflect).not.toHaveProperty('getMetadata');
  const { cert } = await issueCertificate(['hooks.ops.svc'], 60_000);
  expect(Reflect).toHaveProperty('getMetadata');
  expect(new X509Certificate(cert)).toMatchObject({
    ca: false,
    subjectAltName: 'DNS:hooks.ops.svc',
  });
});
