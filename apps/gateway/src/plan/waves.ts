/** One kind's objects in one namespace. Kinds are named as `group/Kind`. */
export interface KindInNamespace {
  readonly kind: string;
  /** The kinds that own any of those objects. */
  readonly owners: ReadonlySet<string>;
  /** Whether it is among the OperatorScope's `resources`. */
  readonly isPrimary: boolean;
}

/** Tenants write owner references, and can make a chain as long as they like, or a circle. */
const maxHeight = 6;

/**
 * Groups kinds in the order in which a client should learn of them: what is owned before its owners,
 * and the operator's own kinds last. A controller that sees an owner alone makes its dependents again.
 */
export function planWaves<Item extends KindInNamespace>(items: readonly Item[]): Item[][] {
  const heights = new Map<string, number>();
  const heightOf = (kind: string) => heights.get(kind) ?? 0;
  for (let height = 1; height <= maxHeight; height++) {
    for (const { kind, owners } of items.filter((it) => heightOf(it.kind) >= height - 1))
      for (const owner of owners) if (owner !== kind) heights.set(owner, height);
  }
  const waves = Map.groupBy(items, (it) => heightOf(it.kind) + (it.isPrimary ? maxHeight + 1 : 0));
  return [...waves].sort(([a], [b]) => a - b).map(([, wave]) => wave);
}
