// Vitest's global set-up for the *.kube.test.ts files.
export { shareControlPlane as default } from 'coppice/testing';
