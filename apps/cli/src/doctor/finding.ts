/** The outcome of one check. */
export interface Finding {
  check: string;
  ok: boolean;
  detail: string;
  /** The namespaces or objects that it is about. */
  objects?: string[];
  /** What to do about a fault, or about a note. */
  remedy?: string;
}

export type CheckResult = Omit<Finding, 'check'>;

export const pass = (detail: string): CheckResult => ({ ok: true, detail });
export const fault = (detail: string, remedy: string, objects?: string[]): CheckResult => ({
  ok: false,
  detail,
  ...(objects && { objects }),
  remedy,
});
/** Something to know of, which is not a fault. */
export const note = (...args: Parameters<typeof fault>): CheckResult => ({
  ...fault(...args),
  ok: true,
});

/** `results`, or a pass if there are none. */
export const orPass = (results: CheckResult[], detail: string) =>
  results.length > 0 ? results : [pass(detail)];

/** What is wrong with any number of objects. */
export interface Cause {
  detail: string;
  remedy: string;
}

/** One fault for each cause, which lists its objects. */
export function faultsByCause(found: Iterable<readonly [string, Cause]>): CheckResult[] {
  const faults = new Map<string, Cause & { objects: Set<string> }>();
  for (const [object, cause] of found) {
    const entry = faults.get(cause.detail) ?? { ...cause, objects: new Set() };
    faults.set(cause.detail, entry);
    entry.objects.add(object);
  }
  return Array.from(faults.values(), (it) => fault(it.detail, it.remedy, [...it.objects].sort()));
}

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
