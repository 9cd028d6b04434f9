import type { OperatorScope } from 'coppice/tenancy';
import type { Problem } from './effective-spec.ts';

/** The most namespaces that `status.problems` names. Others are named as room appears. */
export const maxProblems = 20;

/** Linux starts no process with a longer variable, its name and its final NUL included. */
const maxVariableBytes = 128 * 1024;

/**
 * A status may have a name four times, and etcd takes 1.5 MiB. A ConfigMap has it twice, and takes
 * 1 MiB. What is left over is for the spec, and for runs that began before the scope was full.
 */
const maxNameBytes = 320 * 1024;

export const scopeFull: Problem = {
  reason: 'ScopeFull',
  message: `the scope's namespaces fill its ${maxNameBytes / 1024} KiB of names; split the scope`,
};

/** Whether the status has no room for another namespace. */
export function isFull({ status }: OperatorScope): boolean {
  return bytesOf(status?.namespaces) + bytesOf(status?.standby) >= maxNameBytes;
}

/** Whether there may be more problems than the status names. */
export function hasUnnamedProblems({ status }: OperatorScope): boolean {
  return status?.problems?.length === maxProblems;
}

/** The problem to report if no process could start with `namespaces` in its WATCH_NAMESPACE. */
export function watchNamespaceProblem(namespaces: readonly string[]): Problem | undefined {
  if ('WATCH_NAMESPACE='.length + bytesOf(namespaces) <= maxVariableBytes) return undefined;
  return {
    reason: 'WatchNamespaceTooLong',
    message:
      `the ConfigMap has the whole list, but WATCH_NAMESPACE is over ${maxVariableBytes / 1024} ` +
      'KiB, so no container can start with it as a variable; split the scope',
  };
}

/** Each name is ASCII, and is followed by one byte. */
function bytesOf(names: readonly string[] = []): number {
  return names.reduce((sum, name) => sum + name.length + 1, 0);
}

/** The length of `status.deleted`. */
export const maxDeleted = 200;
