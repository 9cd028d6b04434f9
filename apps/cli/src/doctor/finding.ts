/** The outcome of one check. */
export interface Finding {
  check: string;
  ok: boolean;
  detail: string;
  /** What to do about a fault. */
  remedy?: string;
}

export type CheckResult = Omit<Finding, 'check'>;

export const pass = (detail: string): CheckResult => ({ ok: true, detail });
export const fault = (detail: string, remedy: string): CheckResult => ({
  ok: false,
  detail,
  remedy,
});

export const reinstall =
  'run helm upgrade (with --force-conflicts in Helm 4), which puts back what the chart installs';

/** The oldest versions that Coppice works with. */
export const supported = { Node: '24.11', Kubernetes: '1.30', Redis: '7.0' };

/** Compares major and minor numbers. A prefix or a vendor's suffix is ignored. */
export function checkVersion(product: keyof typeof supported, version: string): CheckResult {
  const numbers = /\d+\.\d+/.exec(version)?.[0];
  const oldest = supported[product];
  return numbers && numbers.localeCompare(oldest, 'en', { numeric: true }) >= 0
    ? pass(version)
    : fault(`${version} is not supported`, `use ${product} ${oldest} or later`);
}
