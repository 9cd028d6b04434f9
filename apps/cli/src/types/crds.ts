import { CustomResourceDefinition, messageOf, type KubeClient } from 'coppice/kube';
import { z } from 'zod';
import { ManifestFile } from '../gateway/manifest-file.ts';
import { manifestsIn } from '../gateway/workloads.ts';
import { readSource } from '../read-sources.ts';
import { openApiSchema } from './schema.ts';

const name = z.string().regex(/^[a-z\d][a-z\d.-]*$/i, 'is not a valid name');
const crdSchema = z.object({
  apiVersion: z.literal(CustomResourceDefinition.apiVersion),
  spec: z.object({
    group: name,
    names: z.object({ kind: name.regex(/^[a-z]/i, 'must start with a letter') }),
    versions: z
      .array(
        z.object({
          name,
          served: z.boolean(),
          storage: z.boolean(),
          schema: z.object({ openAPIV3Schema: openApiSchema }),
        }),
      )
      .min(1),
  }),
});

/** What types are made from. */
export type Crd = z.infer<typeof crdSchema>['spec'];

const isFile = (source: string) => source === '-' || /[/\\]|\.(ya?ml|json)$/i.test(source);

/**
 * Reads the CRDs in files, and those that are named, from the cluster. Rejects with an error that
 * names the source if it has no CRD, or one that is invalid.
 */
export async function readCrds(
  sources: readonly string[],
  connect: () => Promise<KubeClient>,
): Promise<Crd[]> {
  await using client = sources.every(isFile) ? undefined : await connect();
  const crds: Crd[] = [];
  for (const source of sources) {
    if (client && !isFile(source)) crds.push(await fromCluster(client, source));
    else crds.push(...(await fromFile(source)));
  }
  return crds;
}

async function fromCluster(client: KubeClient, name: string): Promise<Crd> {
  const crd = await client.find(CustomResourceDefinition, { name });
  if (crd) return parseCrd(name, crd);
  throw new Error(
    `the cluster has no CRD ${JSON.stringify(name)}; write a CRD as PLURAL.GROUP, and a file as ./${name}`,
  );
}

async function fromFile(file: string): Promise<Crd[]> {
  const { name, text } = await readSource(file);
  try {
    const crds = new ManifestFile(name, text).values
      .flatMap((value) => manifestsIn(value))
      .filter(({ groupKind }) => groupKind === 'apiextensions.k8s.io/CustomResourceDefinition');
    if (crds.length === 0) throw new Error('it has no CustomResourceDefinition');
    const { apiVersion } = CustomResourceDefinition;
    return crds.map(({ label, value }) => parseCrd(label, { apiVersion, ...(value as object) }));
  } catch (cause) {
    throw new Error(`${name}: ${messageOf(cause)}`, { cause });
  }
}

function parseCrd(label: string, value: unknown): Crd {
  const { data, error } = crdSchema.safeParse(value);
  if (data) return data.spec;
  const [issue] = error.issues;
  throw new Error(`${label}: ${z.core.toDotPath(issue?.path ?? [])}: ${issue?.message ?? ''}`);
}
