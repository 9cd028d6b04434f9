import { isDnsLabel, parseSelector, type KubeObject } from 'coppice/kube';
import { hnc } from 'coppice/tenancy';

const { select, treeSelect, all, none } = hnc.annotations;

/** Why HNC cannot read one of an object's selectors, if it cannot. It then deletes the copies. */
export function hncSelectorError({ metadata }: KubeObject): string | undefined {
  const checks = {
    [select]: selectError,
    [treeSelect]: treeSelectError,
    [all]: booleanError,
    [none]: booleanError,
  };
  for (const [key, check] of Object.entries(checks)) {
    const text = metadata.annotations?.[key];
    const error = text ? check(text) : undefined;
    if (error) return `${key} ${error}`;
  }
  return undefined;
}

/** HNC turns the text into a LabelSelector object, which has fewer operators than the text has. */
function selectError(text: string): string | undefined {
  if (text.includes('!=')) return 'has "!="; write KEY notin (VALUE)';
  if (/[<>]/.test(text)) return 'has "<" or ">"; list the values with KEY in (A,B)';
  if (/[^ -~\t\r\n]/.test(text)) return 'has a character that is not plain ASCII';
  if (/(?:\.[-.]|-\.)[-a-z\d.]*\//.test(text)) return 'has a key whose prefix is not a DNS name';
  try {
    parseSelector(text);
    return undefined;
  } catch {
    return 'is not a label selector';
  }
}

function treeSelectError(text: string): string | undefined {
  const terms = text.split(',').map((it) => it.trim());
  if (!terms.every((it) => isDnsLabel(it.replace(/^!/, '')))) {
    return "has an entry that is empty or is not a namespace's name";
  }
  const wanted = terms.filter((it) => !it.startsWith('!'));
  return wanted.length > 1 ? 'has more than one name without "!"' : undefined;
}

/** Go's spellings, with no space around them. */
function booleanError(text: string): string | undefined {
  const isValid = /^(?:[10tTfF]|true|True|TRUE|false|False|FALSE)$/.test(text);
  return isValid ? undefined : 'is neither "true" nor "false"';
}

/** Whether HNC's webhook would refuse to create the object, or to change its selectors. */
export function hasSeveralSelectors({ metadata }: KubeObject): boolean {
  return [select, treeSelect, all, none].filter((key) => metadata.annotations?.[key]).length > 1;
}
