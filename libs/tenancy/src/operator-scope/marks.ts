/** How the scope controller marks what it makes. The chart reserves these for it. */
export const grantMarks = {
  /** The start of each RoleBinding's name. */
  prefix: 'coppice-grant-',
  /** The label of each RoleBinding and ConfigMap. Its value says what the object is for. */
  label: 'coppice.dev/grant',
  /** The annotation that names the OperatorScope behind an object, as `namespace/name`. */
  scope: 'coppice.dev/operator-scope',
  /** Keeps a RoleBinding in effect, or an OperatorScope in being, until it is released. */
  finalizer: 'coppice.dev/hold',
  /** An annotation for a deleted OperatorScope. `"true"` gives up the grants that it holds. */
  release: 'coppice.dev/release-grants',
} as const;
