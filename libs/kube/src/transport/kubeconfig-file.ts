import path from 'node:path';
import { kubernetesYaml, readTextFile } from '#base';
import { LineCounter, parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { messageOf } from '../errors.ts';

const string = z.string({
  error: ({ input }) =>
    ['number', 'boolean'].includes(typeof input) ? 'it must be text; put it in quotes' : undefined,
});
const text = string.nullish();
const strings = z.array(string).nullish();
/** Go skips line breaks in base64, and nothing else. */
const base64 = string
  .transform((value) => value.replace(/[\r\n]/g, ''))
  .pipe(z.base64('it is not valid base64; was it cut short, or pasted with spaces?'))
  .nullish();

const clusterSchema = z.object({
  server: text,
  'proxy-url': text,
  'certificate-authority': text,
  'certificate-authority-data': base64,
  'tls-server-name': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).nullish(),
});
const execSchema = z.object({
  apiVersion: text,
  command: text,
  args: strings,
  env: z.array(z.object({ name: text, value: text })).nullish(),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: z.boolean().nullish(),
});
const userSchema = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': strings,
  'as-user-extra': z.record(z.string(), strings).nullish(),
  'client-certificate': text,
  'client-certificate-data': base64,
  'client-key': text,
  'client-key-data': base64,
  'auth-provider': z.looseObject({ name: text }).nullish(),
  exec: execSchema.nullish(),
});
const contextSchema = z.object({ cluster: text, user: text, namespace: text });

const namedList = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z
    .array(z.object({ name: text, ...shape }))
    .superRefine((entries, context) => {
      const names = (entries as { name?: string | null }[]).map(({ name }) => name ?? '');
      const repeated = names.find((name, index) => names.indexOf(name) < index);
      if (repeated !== undefined) context.addIssue(`two are named ${JSON.stringify(repeated)}`);
    })
    .nullish();

const fileSchema = z.object({
  apiVersion: z.literal(['v1', ''], 'it must be "v1"').nullish(),
  kind: z.literal(['Config', ''], 'it must be "Config"').nullish(),
  'current-context': text,
  clusters: namedList({ cluster: clusterSchema.nullish() }),
  users: namedList({ user: userSchema.nullish() }),
  contexts: namedList({ context: contextSchema.nullish() }),
});

export type KubeconfigFile = z.infer<typeof fileSchema>;
export type ClusterEntry = z.infer<typeof clusterSchema>;
export type UserEntry = z.infer<typeof userSchema>;
export type ExecConfig = z.infer<typeof execSchema>;

/**
 * Reads one file as kubectl does, and makes its paths absolute. Gives `undefined` if it is missing.
 * Its errors name the line or the field, and quote no credential.
 */
export async function readKubeconfig(file: string): Promise<KubeconfigFile | undefined> {
  const invalid = (why: string, cause?: unknown) =>
    new Error(`cannot read the kubeconfig ${JSON.stringify(file)}${why}`, { cause });
  const lineCounter = new LineCounter();
  let document, value: unknown;
  try {
    // kubectl reads the first document only.
    [document] = parseAllDocuments(await readTextFile(file), { ...kubernetesYaml, lineCounter });
    if (!document?.errors.length) value = document?.toJS();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw invalid(`: ${messageOf(error)}`, error);
  }
  const [fault] = document?.errors ?? [];
  if (fault) throw invalid(` at line ${lineCounter.linePos(fault.pos[0]).line}: ${fault.message}`);
  const { data, error } = fileSchema.safeParse(value ?? {});
  if (data) return withAbsolutePaths(data, path.dirname(file));
  const problems = error.issues.map(
    (issue) => `${z.core.toDotPath(issue.path) || 'the file'}: ${issue.message}`,
  );
  throw invalid(`: ${problems.join('; ')}`);
}

function withAbsolutePaths(file: KubeconfigFile, dir: string): KubeconfigFile {
  for (const { cluster } of file.clusters ?? []) {
    if (cluster)
      cluster['certificate-authority'] &&= path.resolve(dir, cluster['certificate-authority']);
  }
  for (const { user } of file.users ?? []) {
    if (!user) continue;
    for (const field of ['tokenFile', 'client-certificate', 'client-key'] as const) {
      user[field] &&= path.resolve(dir, user[field]);
    }
    if (user.exec?.command?.includes(path.sep))
      user.exec.command = path.resolve(dir, user.exec.command);
  }
  return file;
}
