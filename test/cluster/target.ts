import path from 'node:path';
import { parseArgs } from 'node:util';
import { KubeClient } from 'coppice/kube';
import { findProgram, run } from 'coppice/testing';
import { appScript, nodeFlags } from '../../apps/cli/src/installation.ts';

const usage =
  'usage: npm run test:cluster -- --kubeconfig FILE --image NAME:TAG [--valkey-image NAME:TAG] [--traefik-image NAME:TAG]';

/** Connects to the cluster that the command line names. There is no default. */
export async function connect() {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({
    options: { kubeconfig: text, image: text, 'valkey-image': text, 'traefik-image': text },
  });
  const { image, 'valkey-image': valkeyImage } = values;
  if (!values.kubeconfig || !image) exitWithUsage();
  const kubeconfig = path.resolve(process.env.INIT_CWD ?? '', values.kubeconfig);
  const imageValues = [
    ...valuesFor('image', image),
    ...(valkeyImage ? valuesFor('valkey.image', valkeyImage) : []),
  ];

  // The rest of the environment is kept for the kubeconfig's credential plugin.
  const PATH = [path.dirname(await findProgram('kubectl')), process.env.PATH].join(path.delimiter);
  // HELM_KUBE* would override the kubeconfig.
  const kept = Object.entries(process.env).filter(([name]) => !name.startsWith('HELM_KUBE'));
  const env = { ...Object.fromEntries(kept), PATH, KUBECONFIG: kubeconfig };
  const kubectl = async (args, input?) => run(await findProgram('kubectl'), args, { env, input });
  const coppiceWith = (input, ...args) =>
    run(process.execPath, [...nodeFlags, appScript('cli'), ...args], { env, input });
  return {
    client: await KubeClient.connect({ kubeconfig }),
    image,
    imageValues,
    kubectl,
    traefikImage: values['traefik-image'] ?? 'docker.io/library/traefik:v3.7',
    coppice: (...args) => coppiceWith(undefined, ...args),
    /** Runs the CLI with `input` as its standard input. */
    coppiceWith,
    helm: async (...args) => run(await findProgram('helm'), args, { env }),
    /** Kills Helm when `signal` aborts. */
    helmUntil: async (signal, ...args) => run(await findProgram('helm'), args, { env, signal }),
    /** The pods, warnings and last log lines of each namespace. */
    async describe(namespaces) {
      const commands = namespaces.flatMap((namespace) =>
        [
          ['get', 'pods'],
          ['get', 'pods', '-o', 'jsonpath={..lastState.terminated.message}'],
          ['events', '--types=Warning'],
          ['logs', '-l', 'app.kubernetes.io/name', '--all-containers', '--prefix', '--tail=15'],
        ].map((args) => [...args, '-n', namespace]),
      );
      return (await Promise.all(commands.map((args) => kubectl(args).catch(String)))).join('\n');
    },
  };
}

function valuesFor(key, image) {
  const [, repository, tag] = /^(.+):([\w.-]+)$/.exec(image) ?? exitWithUsage();
  return [`--set-string=${key}.repository=${repository},${key}.tag=${tag}`];
}

function exitWithUsage(): never {
  console.error(usage);
  process.exit(2);
}
