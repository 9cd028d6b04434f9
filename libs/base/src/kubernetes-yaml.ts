import type { Tags } from 'yaml';

/**
 * Options with which `yaml` reads what Kubernetes' tools do: YAML 1.1, where `no` is false, with the
 * last of a repeated key. Errors do not quote the line, which may have a credential.
 */
export const kubernetesYaml = {
  version: '1.1',
  uniqueKeys: false,
  prettyErrors: false,
  // These would take a name such as `e1` or `2030-01-01` for a number or a date.
  customTags: (tags: Tags) =>
    tags.filter(
      (it) => typeof it === 'string' || !/EXP|TIME|timestamp/.test(`${it.format ?? ''}${it.tag}`),
    ),
} as const;
