/**
 * All that a started program inherits, so that no KUBECONFIG leaks in. Node's compile cache, which the
 * npm scripts turn on, spares a start from source the second and the 15 MB that stripping types takes.
 * Go's settings tune Kubernetes' programs.
 */
export function inheritedEnvironment(): NodeJS.ProcessEnv {
  const { PATH, NODE_COMPILE_CACHE, GOGC, GOMAXPROCS, GOMEMLIMIT } = process.env;
  return { PATH, NODE_COMPILE_CACHE, GOGC, GOMAXPROCS, GOMEMLIMIT };
}
