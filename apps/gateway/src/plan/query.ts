import { messageOf, parseSelector } from 'coppice/kube';
import { Refusal } from './refusal.ts';

/** How objects are shown. A row of a `table` has its object's metadata, and of a `full-table` all of it. */
export type Form = 'object' | 'metadata' | 'table' | 'full-table';

/** Which objects of a resource a client wants, and in what form. Equal selections share a view. */
export interface Selection {
  readonly form: Form;
  readonly labelSelector: string;
  readonly fieldSelector: string;
}

/** A list or a watch. */
export interface Query extends Selection {
  readonly watch: boolean;
  readonly resourceVersion: string;
  readonly isExact: boolean;
  readonly sendInitialEvents: boolean | undefined;
  readonly allowBookmarks: boolean;
  /** Each of these is 0 or empty if it was not given. */
  readonly timeoutSeconds: number;
  readonly limit: number;
  readonly continue: string;
}

/** Throws a `Refusal` for a parameter that is invalid, or if the client takes no JSON. */
export function parseQuery(
  parameters: URLSearchParams,
  accept: string,
  isWatchPath = false,
): Query {
  const text = (name: string) => parameters.get(name) ?? '';
  // As for the API server, any other value is true.
  const flag = (name: string) =>
    parameters.has(name) ? !['0', 'false'].includes(text(name).toLowerCase()) : undefined;
  const count = (name: string) => {
    if (/^(-?\d+)?$/.test(text(name))) return Math.max(Number(text(name)), 0);
    throw new Refusal('invalid', `${name} is ${JSON.stringify(text(name))}, not a whole number`);
  };
  try {
    parseSelector(text('labelSelector'));
  } catch (error) {
    throw new Refusal('invalid', messageOf(error));
  }
  const form = chooseForm(accept);
  return {
    form: form === 'table' && text('includeObject') === 'Object' ? 'full-table' : form,
    labelSelector: text('labelSelector'),
    fieldSelector: text('fieldSelector'),
    watch: isWatchPath || (flag('watch') ?? false),
    resourceVersion: text('resourceVersion'),
    isExact: text('resourceVersionMatch') === 'Exact',
    sendInitialEvents: flag('sendInitialEvents'),
    allowBookmarks: flag('allowWatchBookmarks') ?? false,
    timeoutSeconds: count('timeoutSeconds'),
    limit: count('limit'),
    continue: text('continue'),
  };
}

export const isTable = (form: Form) => form === 'table' || form === 'full-table';

/** The entries of an Accept header that JSON satisfies, in order. */
export function jsonChoices(accept: string): string[] {
  const choices = (accept.trim() || '*/*').split(',').map((choice) => choice.trim());
  return choices.filter((choice) => /^(application\/(json|\*)|\*\/\*)\s*(;|$)/i.test(choice));
}

function chooseForm(accept: string): Form {
  for (const choice of jsonChoices(accept)) {
    const parameters = new URLSearchParams(choice.replaceAll(/\s*;\s*/g, '&'));
    const as = parameters.get('as');
    if (as === null) return 'object';
    if (parameters.get('g') !== 'meta.k8s.io' || parameters.get('v') !== 'v1') continue;
    if (as === 'Table') return 'table';
    if (as === 'PartialObjectMetadata' || as === 'PartialObjectMetadataList') return 'metadata';
  }
  throw new Refusal(
    'not-acceptable',
    'lists and watches of all namespaces are served as JSON only',
  );
}
