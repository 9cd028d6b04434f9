/** One condition on a label. */
export interface LabelRequirement {
  key: string;
  /** `In`, `NotIn`, `Exists` or `DoesNotExist`. */
  operator: string;
  values?: readonly string[];
}

/** A label selector as it appears in objects. An empty one matches everything. */
export interface LabelSelector {
  matchLabels?: Readonly<Record<string, string>>;
  matchExpressions?: readonly LabelRequirement[];
}

/** A selector as an object, or as kubectl takes it: `app=web,tier in (a,b),!legacy`. */
export type Selector = string | LabelSelector;

const name = '[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?';
const validKey = new RegExp(`^(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?${name}$`);
const validValue = new RegExp(`^(?:${name})?$`);
const term = /^(!?)\s*([^\s!=<>()]+)(?:\s*(==|!=|=|<|>)\s*(\S*)|\s+(in|notin)\s*\(([^()]*)\))?$/;

interface SelectorOperator {
  /** The fewest and the most values that it takes. */
  arity: [number, number];
  test(label: string | undefined, values: readonly string[]): boolean;
  format(key: string, values: string): string;
}

/** As for the API server, only an int64 is an integer. No comparison with `NaN` holds. */
function integer(text = ''): bigint | number {
  const value = /^-?\d+$/.test(text) ? BigInt(text) : undefined;
  return value !== undefined && BigInt.asIntN(64, value) === value ? value : NaN;
}

const operators = new Map<string, SelectorOperator>([
  [
    'In',
    {
      arity: [1, Infinity],
      test: (l, v) => l !== undefined && v.includes(l),
      format: (k, v) => `${k} in (${v})`,
    },
  ],
  [
    'NotIn',
    {
      arity: [1, Infinity],
      test: (l, v) => l === undefined || !v.includes(l),
      format: (k, v) => `${k} notin (${v})`,
    },
  ],
  ['Exists', { arity: [0, 0], test: (l) => l !== undefined, format: (k) => k }],
  ['DoesNotExist', { arity: [0, 0], test: (l) => l === undefined, format: (k) => `!${k}` }],
  [
    'Gt',
    { arity: [1, 1], test: (l, v) => integer(l) > integer(v[0]), format: (k, v) => `${k}>${v}` },
  ],
  [
    'Lt',
    { arity: [1, 1], test: (l, v) => integer(l) < integer(v[0]), format: (k, v) => `${k}<${v}` },
  ],
]);
const symbols: Record<string, string> = {
  '=': 'In',
  '==': 'In',
  in: 'In',
  '!=': 'NotIn',
  notin: 'NotIn',
  '>': 'Gt',
  '<': 'Lt',
};

/**
 * Compiles a selector into a function that tests labels. Throws a `TypeError` that names the
 * invalid part.
 */
export function parseSelector(
  selector: Selector,
): (labels?: Readonly<Record<string, string>>) => boolean {
  const terms = termsOf(selector);
  return (labels = {}) =>
    terms.every(({ key, operator, values }) =>
      operator.test(Object.hasOwn(labels, key) ? labels[key] : undefined, values),
    );
}

/**
 * A selector as text. Throws a `TypeError` if it is invalid, so that a value cannot inject a term.
 */
export function formatSelector(selector: Selector): string {
  return termsOf(selector)
    .map(({ key, operator, values }) => operator.format(key, values.join(',')))
    .join(',');
}

function termsOf(selector: Selector) {
  const invalid = (why: string) =>
    new TypeError(`invalid label selector ${JSON.stringify(selector)}: ${why}`);
  return requirementsOf(selector, invalid).map(({ key, operator: word, values = [] }) => {
    const operator = operators.get(word);
    if (!operator) throw invalid(`${JSON.stringify(word)} is not an operator`);
    if (!validKey.test(key)) throw invalid(`${JSON.stringify(key)} is not a label's name`);
    const [fewest, most] = operator.arity;
    if (values.length < fewest || values.length > most)
      throw invalid(`wrong number of values for ${key}`);
    const numeric = word === 'Gt' || word === 'Lt';
    const bad = values.find(
      (value) => !validValue.test(value) || (numeric && Number.isNaN(integer(value))),
    );
    if (bad !== undefined) throw invalid(`${JSON.stringify(bad)} is not a value for ${key}`);
    return { key, operator, values };
  });
}

function requirementsOf(selector: Selector, invalid: (why: string) => Error): LabelRequirement[] {
  if (typeof selector !== 'string') {
    const labels = Object.entries(selector.matchLabels ?? {});
    const equalities = labels.map(([key, value]) => ({ key, operator: 'In', values: [value] }));
    return [...equalities, ...(selector.matchExpressions ?? [])];
  }
  if (selector.trim() === '') return [];
  return splitTerms(selector).map((text) => {
    const [, not, key, sign, value = '', word, set] = term.exec(text.trim()) ?? [];
    const symbol = sign ?? word;
    if (!key || (not && symbol)) throw invalid(`cannot read ${JSON.stringify(text.trim())}`);
    if (!symbol) return { key, operator: not ? 'DoesNotExist' : 'Exists' };
    const values = set?.split(',').map((member) => member.trim()) ?? [value];
    return { key, operator: symbols[symbol] ?? symbol, values };
  });
}

/** Splits at the commas that are outside parentheses. */
function splitTerms(text: string): string[] {
  const terms: string[] = [];
  let open = false;
  for (const piece of text.split(',')) {
    terms.push(open ? `${terms.pop() ?? ''},${piece}` : piece);
    if (/[()]/.test(piece)) open = piece.lastIndexOf('(') > piece.lastIndexOf(')');
  }
  return terms;
}
