import { hash, randomUUID } from 'node:crypto';
import type { UserInfo } from 'coppice/controller';
import type { KubeObject, RoleBinding } from 'coppice/kube';

/** A binding's further subjects have their rights, but are not told of its namespaces. */
const maxSubjects = 2048;

/** Digests are short, so nobody must be able to choose a name for its digest. */
const salt = randomUUID();

/** The groups that hold every user or every account, and so make a namespace nobody's own. */
const everyone = /^system:(serviceaccounts$|(un)?authenticated($|:))/;

const digestOf = (kind: string, name: string) =>
  hash('sha1', `${salt}${kind}:${name}`, 'buffer').readUIntBE(0, 6);

/** The user without the groups that everyone is in. */
export function withoutEveryone(user: UserInfo): UserInfo {
  return { ...user, groups: user.groups.filter((group) => !everyone.test(group)) };
}

/** A digest for each subject that would match the user. */
export function userDigestsOf({ username, groups }: UserInfo): number[] {
  return [digestOf('User', username), ...groups.map((group) => digestOf('Group', group))];
}

/** The digests of a RoleBinding's subjects, in ascending order. */
export function subjectDigestsOf(binding: KubeObject): number[] {
  const { subjects } = binding as Pick<RoleBinding, 'subjects'>;
  const home = binding.metadata.namespace ?? '';
  return (Array.isArray(subjects) ? subjects : [])
    .slice(0, maxSubjects)
    .map(({ kind, name, namespace = home }) =>
      kind === 'ServiceAccount'
        ? digestOf('User', `system:serviceaccount:${namespace}:${name}`)
        : digestOf(kind, name),
    )
    .sort((a, b) => a - b);
}

/** Whether `digest` is among those that `subjectDigestsOf` gave. */
export function hasDigest(sorted: readonly number[], digest: number): boolean {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] ?? Infinity) < digest) low = middle + 1;
    else high = middle;
  }
  return sorted[low] === digest;
}
