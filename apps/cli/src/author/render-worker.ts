// The thread in which `renderModules` runs an operator's modules.
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf } from 'coppice/kube';
import { exportsOf, requireAccess } from './modules.ts';
import type { RenderAnswer, RenderRequest } from './render-modules.ts';
import { renderManifests } from './render/index.ts';

/** Where a module failed to load: the error's stack, without Node's own frames and Coppice's. */
function locationOf(error: unknown): string[] {
  const isLoadError = error instanceof Error && error.message.startsWith('cannot load ');
  if (!isLoadError || !(error.cause instanceof Error)) return [];
  const { stack = '', message } = error.cause;
  const isForeignFrame = (line: string) => /^\s+at .*(node:|node_modules|apps\/cli\/)/.test(line);
  return stack
    .replace(message, '')
    .split('\n')
    .filter((line) => line.trim() && !/^\w*Error.*: $/.test(line) && !isForeignFrame(line));
}

async function answer({ files, settings }: RenderRequest): Promise<RenderAnswer> {
  try {
    const exported = await exportsOf(files);
    const access = requireAccess(exported, files);
    return { manifests: renderManifests({ ...exported, access }, settings) };
  } catch (error) {
    return { problem: [messageOf(error), ...locationOf(error)].join('\n') };
  }
}

parentPort?.postMessage(await answer(workerData as RenderRequest));
