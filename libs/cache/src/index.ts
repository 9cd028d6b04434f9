export { allNamespaces } from './namespaces.ts';
