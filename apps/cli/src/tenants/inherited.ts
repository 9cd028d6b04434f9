import { basePath, ignoring } from '#base';
import {
  ApiError,
  ForbiddenError,
  groupOf,
  UnknownKindError,
  type KindRef,
  type KubeClient,
  type KubeObject,
  type Namespace,
} from 'coppice/kube';
import {
  HierarchyConfiguration,
  hnc,
  HNCConfiguration,
  labelledAncestorsOf,
  originOf,
} from 'coppice/tenancy';
import pMap from 'p-map';

/** A copy, a label or an annotation that a namespace has from above. */
export interface Inherited {
  /** `Label`, `Annotation`, or the object's kind with its group. */
  kind: string;
  name: string;
  from: string;
}

interface ResourceList {
  resources: { name: string; kind: string; namespaced: boolean; verbs?: string[] }[];
}

/** These are never copied, and a list of Endpoints brings a warning. */
const neverCopied = ['events', 'endpoints'];

/** What a namespace inherits, as far as the caller may list it, sorted. */
export async function readInherited(
  client: KubeClient,
  namespace: Namespace,
): Promise<Inherited[]> {
  const options = { namespace: namespace.metadata.name, labelSelector: hnc.labels.inheritedFrom };
  const copiesOf = async (kind: KindRef<KubeObject>) => {
    const list = await client
      .list(kind, { ...options, metadataOnly: true })
      .catch(ignoring(ForbiddenError, UnknownKindError));
    return (list?.items ?? []).flatMap((object) => {
      const from = originOf(object);
      const kind = [object.kind, groupOf(object.apiVersion)].filter(Boolean).join('.');
      return from === undefined ? [] : { kind, name: object.metadata.name, from };
    });
  };
  const copies = await pMap(await candidateKinds(client), copiesOf, { concurrency: 16 });
  const idOf = ({ kind, name }: Inherited) => `${kind} ${name}`;
  return [...(await readMetadata(client, namespace)), ...copies.flat()].sort((a, b) =>
    idOf(a).localeCompare(idOf(b)),
  );
}

/** The highest ancestor that the caller can read and that declares a key counts as its origin. */
async function readMetadata(client: KubeClient, namespace: Namespace): Promise<Inherited[]> {
  const declared = await Promise.all(
    labelledAncestorsOf(namespace).map(async (from) => {
      const hierarchy = await client
        .find(HierarchyConfiguration, { namespace: from, name: hnc.hierarchyName })
        .catch(ignoring(ForbiddenError));
      const entries = (field: 'labels' | 'annotations', kind: string) =>
        (hierarchy?.spec?.[field] ?? [])
          .filter(({ key, value }) => namespace.metadata[field]?.[key] === value)
          .map(({ key, value }) => ({ kind, name: `${key}=${value}`, from }));
      return [...entries('labels', 'Label'), ...entries('annotations', 'Annotation')];
    }),
  );
  return [...new Map(declared.flat().map((it) => [`${it.kind} ${it.name}`, it])).values()];
}

/** The propagated resources. A tenant cannot read which those are, and tries all that could be. */
async function candidateKinds(client: KubeClient): Promise<KindRef<KubeObject>[]> {
  const config = await client
    .find(HNCConfiguration, { name: hnc.configName })
    .catch(ignoring(ForbiddenError));
  const configured = config?.status?.resources;
  if (configured) return configured.map(({ group, resource }) => ({ group, resource }));

  const { groups } = (await client.request({ path: '/apis' })) as {
    groups: { preferredVersion: { groupVersion: string } }[];
  };
  const kindsOf = async (apiVersion: string) => {
    const path = basePath({ apiVersion });
    // An aggregated API that is down must not hide the rest.
    const list = (await client.request({ path }).catch(ignoring(ApiError))) as
      ResourceList | undefined;
    return (list?.resources ?? [])
      .filter(({ name, namespaced }) => namespaced && !neverCopied.includes(name))
      .filter(({ verbs = [] }) => ['list', 'create'].every((verb) => verbs.includes(verb)))
      .map(({ kind }) => ({ apiVersion, kind }));
  };
  const apiVersions = ['v1', ...groups.map((it) => it.preferredVersion.groupVersion)];
  return (await pMap(apiVersions, kindsOf, { concurrency: 16 })).flat();
}
