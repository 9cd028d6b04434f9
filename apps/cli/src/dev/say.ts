import { asLines } from '../output.ts';

/** Prints a message of `coppice dev`'s own, marked so that it stands out from the operator's log. */
export function say(message: string): void {
  console.log(asLines(message).replace(/^/gm, '[dev] '));
}
