/** An exact Kubernetes quantity, and the way in which it is written. */
export interface Quantity {
  readonly nanos: bigint;
  readonly format: 'decimal' | 'binary' | 'exponent';
}

/** Quantities by resource name, as they are in a ResourceQuota. */
export type Amounts = Readonly<Record<string, string>>;

export const zero: Quantity = { nanos: 0n, format: 'decimal' };
export const one: Quantity = { nanos: 10n ** 9n, format: 'decimal' };

/** Each is 1,000 times the one before it, from 10⁻⁹ on. */
const decimalSuffixes = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const binarySuffixes = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const syntax = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]?))$/;

/** Kubernetes cuts a binary quantity down to an int64. */
const maxBinaryNanos = (2n ** 63n - 1n) * one.nanos;
/** The digits and the exponent that are taken. Far longer ones would stall the API server too. */
const maxDigits = 1000;

/** Reads a quantity as Kubernetes does, rounded away from zero to 10⁻⁹. `undefined` if it is none. */
export function parseQuantity(value: unknown): Quantity | undefined {
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') return;
  const text = String(value).trim();
  const match = text !== '' && text.length <= maxDigits && syntax.exec(text);
  if (!match) return;
  const [, sign, whole = '', fraction = '', binary, exponent, decimal = ''] = match;
  const power = exponent ? Number(exponent) : 3 * decimalSuffixes.indexOf(decimal) - 9;
  if (Math.abs(power) > maxDigits) return;

  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binarySuffixes.indexOf(binary ?? ''));
  const shift = power + 9 - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  const exact = shift >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  const size = binary && exact > maxBinaryNanos ? maxBinaryNanos : exact;
  const format = binary ? 'binary' : exponent ? 'exponent' : 'decimal';
  return { nanos: sign === '-' ? -size : size, format };
}

/** Kubernetes' canonical spelling: a whole number with the largest suffix that keeps it exact. */
export function formatQuantity({ nanos, format }: Quantity): string {
  if (nanos === 0n) return '0';
  if (format === 'binary' && nanos % one.nanos === 0n && nanos >= 1024n * one.nanos) {
    const [digits, steps] = divideOut(nanos / one.nanos, 1024n, binarySuffixes.length - 1);
    return `${digits}${binarySuffixes[steps] ?? ''}`;
  }
  const [digits, steps] = divideOut(nanos, 1000n, Infinity);
  const suffix = format === 'exponent' && steps !== 3 ? undefined : decimalSuffixes[steps];
  return `${digits}${suffix ?? `e${3 * steps - 9}`}`;
}

function divideOut(value: bigint, factor: bigint, maxSteps: number): [bigint, number] {
  let steps = 0;
  for (; steps < maxSteps && value % factor === 0n; steps++) value /= factor;
  return [value, steps];
}

/** The sum, in the format of the first term that is not zero. */
export function sum(terms: Iterable<Quantity>): Quantity {
  let total = zero;
  for (const { nanos, format } of terms)
    total = total.nanos === 0n ? { nanos, format } : { ...total, nanos: total.nanos + nanos };
  return total;
}

/** By how much `a` is above `b`: zero if it is not. */
export function excess(a: Quantity, b: Quantity): Quantity {
  return a.nanos > b.nanos ? { ...a, nanos: a.nanos - b.nanos } : zero;
}

/** The API server does this to each limit of a ResourceQuota. */
export function roundUpToMilli({ nanos, format }: Quantity): Quantity {
  const milli = 10n ** 6n;
  return { nanos: ((nanos + milli - 1n) / milli) * milli, format };
}

/** One amount, which is zero if it is missing. */
export function amountOf(amounts: Amounts | undefined, key: string): Quantity {
  return parseQuantity(amounts?.[key]) ?? zero;
}

export function amountsFor(keys: Iterable<string>, valueOf: (key: string) => Quantity): Amounts {
  return Object.fromEntries([...keys].sort().map((key) => [key, formatQuantity(valueOf(key))]));
}

/** Every key that any of `lists` has, at its lowest amount. */
export function lowest(lists: readonly Amounts[]): Amounts {
  return amountsFor(new Set(lists.flatMap((it) => Object.keys(it))), (key) =>
    lists
      .flatMap((it) => parseQuantity(it[key]) ?? [])
      .reduce((a, b) => (b.nanos < a.nanos ? b : a)),
  );
}

/** Whether two lists have the same keys and amounts, however they are written. */
export function isSame(a: Amounts = {}, b: Amounts = {}): boolean {
  const keys = Object.keys(a);
  return (
    keys.length === Object.keys(b).length &&
    keys.every((key) => amountOf(a, key).nanos === parseQuantity(b[key])?.nanos)
  );
}
