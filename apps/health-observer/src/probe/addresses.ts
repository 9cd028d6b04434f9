import { BlockList, isIP } from 'node:net';

const familyOf = (address: string) => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

function listOf(cidrs: readonly string[]): BlockList {
  const list = new BlockList();
  for (const cidr of cidrs) {
    const [address = '', prefix] = cidr.split('/');
    list.addSubnet(address, Number(prefix), familyOf(address));
  }
  return list;
}

/** Unspecified, loopback, link-local and multicast. The IPv4 ranges match their IPv6 mappings too. */
const special = listOf([
  ...['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'],
  ...['::/127', 'fe80::/10', 'ff00::/8'],
]);

/**
 * Makes a test of whether a Pod's address may be probed: it must be in `podCIDRs` or, if that is
 * empty, outside the special ranges. Whoever can write a Pod's status can put any address there.
 */
export function podAddressFilter(podCIDRs: readonly string[]): (address: string) => boolean {
  const listed = listOf(podCIDRs);
  return podCIDRs.length > 0
    ? (address) => listed.check(address, familyOf(address))
    : (address) => !special.check(address, familyOf(address));
}
