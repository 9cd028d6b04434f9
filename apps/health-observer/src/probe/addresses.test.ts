import { expect, test } from 'vitest';
import { podAddressFilter } from './addresses.ts';

test("with no list, only ordinary addresses can be a Pod's", () => {
  const ordinary = ['192.0.2.1', '2001:db8::1'];
  const special = [
    '127.0.0.1',
    '::1',
    '::',
    '0.0.0.0',
    '::ffff:127.0.0.1',
    '169.254.0.1',
    'fe80::1',
    '224.0.0.1',
  ];
  expect([...ordinary, ...special].filter(podAddressFilter([]))).toEqual(ordinary);
});

test('with a list, only what is in it', () => {
  const addresses = ['192.0.2.1', '198.51.100.1', '2001:db8::1'];
  expect(addresses.filter(podAddressFilter(['192.0.2.0/24']))).toEqual(['192.0.2.1']);
});
