import { InvalidArgumentError, Option, type Command } from 'commander';
import type { KubeClient } from 'coppice/kube';
import parseDuration from 'parse-duration';
import type { ClusterFlags } from '../cluster.ts';
import { defaultReleaseNamespace } from '../installation.ts';
import type { Format } from '../output.ts';

export type { ClusterFlags };

export interface OutputFlags {
  output?: Format;
}

/** Adds the `ClusterFlags` to a command. */
export function withClusterFlags(command: Command): Command {
  return command
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--context <name>', "the kubeconfig's context to use")
    .option('--cluster <name>', "the kubeconfig's cluster to use")
    .option('--user <name>', "the kubeconfig's user to use")
    .option('-s, --server <url>', "the API server's address")
    .option('--token <token>', "a bearer token, in place of the user's")
    .option('--as <user>', 'a user to impersonate')
    .option('--as-uid <uid>', 'the uid to impersonate')
    .option('--as-group <group>', 'a group to impersonate; can be repeated', collect)
    .option('--request-timeout <duration>', 'how long one request may take', parseMs);
}

/** Loads the Kubernetes client, which takes a moment, and connects. */
export async function connect(flags: ClusterFlags): Promise<KubeClient> {
  return (await import('../cluster.ts')).connect(flags);
}

export const outputOption = () =>
  new Option('-o, --output <format>', 'print data, not a table').choices(['json', 'yaml']);

export const namespaceOption = (description: string) =>
  new Option('-n, --namespace <name>', description).argParser(parseName);

export const releaseOption = () =>
  namespaceOption('where Coppice is installed').default(defaultReleaseNamespace);

/** `releaseOption` for a command whose `-n` has another meaning. */
export const releaseNamespaceOption = () =>
  new Option('--release-namespace <name>', 'where Coppice is installed')
    .argParser(parseName)
    .default(defaultReleaseNamespace);

export const redisUrlOption = () =>
  new Option('--redis-url <url>', "reach Redis here, and not through the release's Secret").env(
    'COPPICE_REDIS_URL',
  );

export const timeoutOption = () =>
  new Option('--timeout <duration>', 'how long to wait').default(120_000, '2m').argParser(parseMs);

/** Parses a flag that can be repeated. */
export const collect = (value: string, earlier: string[] = []) => [...earlier, value];

function parseMs(text: string): number {
  const ms = /^\d.*[a-z]$/.test(text) ? parseDuration(text) : null;
  if (ms && ms < 2 ** 31) return Math.ceil(ms);
  throw new InvalidArgumentError('Give a duration such as 30s or 5m.');
}

/** Moves the command's name to the front, so that flags may come before it, as with kubectl. */
export function commandFirst(args: string[], commands: readonly Command[]): string[] {
  const needValue = commands
    .flatMap(({ options }) => options.filter(({ required }) => required))
    .flatMap(({ short, long }) => [short, long]);
  let at = 0;
  while (args[at]?.startsWith('-')) at += needValue.includes(args[at]) ? 2 : 1;
  return [...args.slice(at, at + 1), ...args.toSpliced(at, 1)];
}

const label = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;

/** Parses a flag or argument that must be a valid namespace name. */
export function parseName(text: string): string {
  if (label.test(text)) return text;
  throw new InvalidArgumentError('Use up to 63 lower-case letters, digits and hyphens.');
}

/** Parses namespace names, one at a time. */
export const collectNames = (text: string, earlier?: string[]) => collect(parseName(text), earlier);

export function parseObjectName(text: string): string {
  if (text.length <= 253 && text.split('.').every((part) => label.test(part))) return text;
  throw new InvalidArgumentError('Use lower-case letters, digits, hyphens and dots.');
}

export function parseImage(text: string): string {
  if (/^[\w[][\w.:/@[\]-]*$/.test(text)) return text;
  throw new InvalidArgumentError('Give an image such as registry.example/name:1.0.');
}
