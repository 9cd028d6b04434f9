import { issueCertificate } from '#base';
import { expect, test } from 'vitest';
import { decodeKeyring, encodeKeyring, planRotation } from './keyring.ts';

const day = 86_400_000;
const hosts = ['a.example', '127.0.0.1', '::1'];
const [old, current, next] = [
  await issueCertificate(hosts, day),
  await issueCertificate(hosts, 30 * day),
  await issueCertificate(hosts, 60 * day),
];
const facts = (days: number, more = {}) => ({
  now: Date.now() + days * day,
  hosts,
  validityMs: 30 * day,
  nextIsTrusted: false,
  ...more,
});
const resting = { current, retired: [old.cert] };
const staged = { ...resting, next };

test.each([
  ['a young certificate is kept', resting, facts(19), { action: 'keep' }],
  ['one with a third left is renewed', resting, facts(21), { action: 'stage', hosts, retired: [] }],
  ['a staged one waits for trust', staged, facts(21), { action: 'keep' }],
  ['a trusted one takes over', staged, facts(21, { nextIsTrusted: true }), { action: 'promote' }],
  ['an expired one gives way at once', staged, facts(31), { action: 'promote' }],
  ['a staged one that expired is replaced', staged, facts(61), { action: 'stage' }],
  [
    'a new name is added to the old ones',
    resting,
    facts(0, { hosts: ['b.example'] }),
    {
      action: 'stage',
      hosts: ['a.example', '127.0.0.1', '0:0:0:0:0:0:0:1', 'b.example'],
      retired: [old.cert],
    },
  ],
])('%s', (_, keyring, given, step) => {
  expect(planRotation(keyring, given)).toMatchObject(step);
});

test('a keyring survives its Secret, and a damaged one is not used', () => {
  const data = encodeKeyring(staged) as Record<string, string>;
  expect(decodeKeyring(data)).toEqual(staged);
  expect(decodeKeyring({ ...data, 'tls.key': btoa(next.key) })).toBeUndefined();
  expect(decodeKeyring({ ...data, 'tls.crt': 'junk' })).toBeUndefined();
});
