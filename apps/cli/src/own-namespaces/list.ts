import type { KubeClient } from 'coppice/kube';
import type { OwnNamespace } from 'coppice/tenancy';
import { readTree, type Branch } from '../tenants/tree.ts';
import { findOwnNamespacesOrStart } from './starting-point.ts';

/** The caller's own namespaces by name, or else those that they can read from `start` down. */
export async function listOwnNamespaces(
  client: KubeClient,
  start: string,
): Promise<OwnNamespace[]> {
  const own = await findOwnNamespacesOrStart(client, start);
  if (own) return own.namespaces;
  const flatten = ({ name, readable, children }: Branch, parent?: string): OwnNamespace[] =>
    readable ? [{ name, parent }, ...children.flatMap((child) => flatten(child, name))] : [];
  return flatten(await readTree(client, start)).sort((a, b) => (a.name < b.name ? -1 : 1));
}
