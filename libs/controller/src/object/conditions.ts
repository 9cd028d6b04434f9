import type { CustomKind, Kind, KubeObject } from 'coppice/kube';

/** Whether `kind` was defined here with `conditions`. Another project's are not ours to write unasked. */
export function hasConditions(kind: Kind<KubeObject>): boolean {
  const { status } = ((kind as Partial<CustomKind>).openApiSchema?.properties ?? {}) as {
    status?: { properties?: object };
  };
  return 'conditions' in (status?.properties ?? {});
}

/** The reason of one of an object's conditions, if it has that. The object need not be valid. */
export function reasonOf(
  { status }: KubeObject & { status?: { conditions?: unknown } | null },
  type: string,
): unknown {
  const conditions = Array.isArray(status?.conditions)
    ? (status.conditions as ({ type?: unknown; reason?: unknown } | null)[])
    : [];
  return conditions.find((it) => it?.type === type)?.reason;
}
