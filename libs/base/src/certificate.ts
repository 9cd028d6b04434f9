import { KeyObject, randomUUID, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';

const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const clockSkewMs = 3_600_000;

/**
 * Makes a self-signed server certificate, in PEM. Clients trust it as it is, so there is no CA
 * whose key could sign for any other name.
 */
export async function issueCertificate(
  hosts: readonly string[],
  validityMs: number,
): Promise<{ cert: string; key: string }> {
  // Loaded here because they are slow to load, change `Reflect`, and are needed about once a year.
  await import('reflect-metadata');
  const x509 = await import('@peculiar/x509');
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    // A verifier looks certificates up by subject, so no two in a bundle may share one.
    name: `CN=coppice-${randomUUID()}`,
    notBefore: new Date(Date.now() - clockSkewMs),
    notAfter: new Date(Date.now() + validityMs),
    signingAlgorithm: algorithm,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(
        hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })),
      ),
    ],
  });
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
