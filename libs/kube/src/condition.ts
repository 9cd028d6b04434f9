/** One entry of `status.conditions`. */
export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  /** One word in CamelCase. */
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

/** A condition to set. `lastTransitionTime` is filled in, and a boolean is `True` or `False`. */
export interface ConditionUpdate extends Pick<Condition, 'type' | 'reason' | 'observedGeneration'> {
  status: Condition['status'] | boolean;
  message?: string;
}

/** The most that Kubernetes' own conditions allow. */
const maxMessageLength = 32_768;

/**
 * A copy of `conditions` in which `update` replaces the condition of its type, or is appended. The
 * transition time changes only if the status did. A message is cut to 32,768 characters.
 */
export function withCondition(
  conditions: readonly Condition[] | undefined = [],
  update: ConditionUpdate,
  now = new Date(),
): Condition[] {
  const { type, reason, message = '', observedGeneration } = update;
  const status = update.status === true ? 'True' : update.status || 'False';
  const old = conditions.find((condition) => condition.type === type);
  const next: Condition = {
    type,
    status,
    reason,
    message: message.slice(0, maxMessageLength),
    lastTransitionTime:
      old?.status === status ? old.lastTransitionTime : now.toISOString().replace(/\.\d+/, ''),
    ...(observedGeneration === undefined ? {} : { observedGeneration }),
  };
  return old
    ? conditions.map((condition) => (condition === old ? next : condition))
    : [...conditions, next];
}
