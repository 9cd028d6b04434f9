import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { tempDir } from 'coppice/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from './cluster.ts';

test("in a pod, ~/.kube/config comes before the pod's own cluster, as for kubectl", async () => {
  await using home = await tempDir();
  await mkdir(path.join(home.path, '.kube'));
  await writeFile(
    path.join(home.path, '.kube/config'),
    `current-context: it
contexts: [{name: it, context: {cluster: it}}]
clusters: [{name: it, cluster: {server: "https://127.0.0.2"}}]`,
  );
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('HOME', home.path);
  vi.stubEnv('KUBECONFIG', '');
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
  await using client = await connect({});
  expect(client.server).toBe('https://127.0.0.2');
});
