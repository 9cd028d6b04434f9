import { issueCertificate } from '#base';

/** A certificate for loopback. It lasts ten years, since clients read theirs only as they start. */
export function issueGatewayCertificate(): Promise<{ cert: string; key: string }> {
  return issueCertificate(['127.0.0.1', 'localhost'], 10 * 365 * 24 * 3_600_000);
}
