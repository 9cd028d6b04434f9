import { RE2JS } from 're2js';
import { messageOf } from '../errors.ts';

/** A JavaScript expression as Go spells it. */
export function toGoSyntax(source: string, flags: string): string {
  const modes = flags.replace(/[^ims]/g, '');
  const text = source.replace(
    /\\(?:u([\da-f]{4})|u\{([\da-f]+)\}|.)/gi,
    (all, a?: string, b?: string) => ((a ?? b) ? `\\x{${a ?? b ?? ''}}` : all),
  );
  return modes ? `(?${modes})${text}` : text;
}

/** Why the API server, which has Go's expressions, cannot compile `pattern`, if it cannot. */
export function patternProblem(pattern: string): string | undefined {
  if (/\(\?<?[=!]|\\[1-9k]/.test(pattern.replace(/\\[^1-9k]|\[(?:\\.|[^\]])*\]/g, '')))
    return 'it has no lookaround or backreferences';
  const properties = /\\(?:p\{\^?([^}]*)\}|.)/gi;
  for (const [escape, name] of pattern.matchAll(properties)) {
    if (name !== undefined && !isCategory(name) && !isProperty(`Script=${name}`))
      return `it has no ${escape}; use a category such as \\p{L}, or a range`;
  }
  try {
    // RE2JS has Go's syntax, but not the same Unicode properties.
    RE2JS.compile(
      pattern.replace(properties, (escape, name?: string) =>
        name && isCategory(name) ? '\\pL' : escape,
      ),
    );
    return undefined;
  } catch (error) {
    const why = messageOf(error).replace('error parsing regexp: ', '');
    return why.includes('repeat count') ? `${why}; the most is 1000, so use max()` : why;
  }
}

/** These and the scripts are all the Unicode properties that Go has. */
function isCategory(name: string): boolean {
  return ['Any', 'ASCII', 'Assigned'].includes(name) || isProperty(`General_Category=${name}`);
}

function isProperty(expression: string): boolean {
  try {
    return Boolean(new RegExp(`\\p{${expression}}`, 'u'));
  } catch {
    return false;
  }
}
