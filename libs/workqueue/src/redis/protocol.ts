import type { Versions } from '../contract.ts';
import type { Lane } from '../policy.ts';
import type { Outcome, Turn } from '../runner.ts';
import type { Writes } from '../versions.ts';
import { mapLua } from './lua/map.ts';
import { queueLua } from './lua/queue.ts';
import { Script } from './script.ts';

// Lua cannot tell an empty list from an empty object, so a reply leaves an empty list out.

/** One or more adds of a key. */
export interface AddItem {
  key: string;
  tenant: string;
  lane: Lane;
  delayMs?: number;
  versions?: Versions;
  /** The item is dropped if Redis has seen all of these, unless it is marked `always`. */
  events?: string[];
  always?: boolean;
}

export interface WroteItem {
  key: string;
  wrote: Writes;
}

/** What any change to a queue reports. */
export interface Change {
  /** How many keys came to need a run. */
  added?: number;
  /** Keys taken back from workers whose locks had expired. */
  recovered?: { key: string; deaths: number }[];
  /** Whether a worker with a free slot would get a key now. */
  more: boolean;
  /** The time to the earliest timer. */
  dueInMs?: number;
}

export interface WorkOps {
  add: { input: { items: (AddItem | WroteItem)[] }; reply: Change };
  next: {
    input: {
      finish?: Outcome & { id: string };
      take?: { id: string; token: string; worker: string; slots: number };
    };
    reply: Change & { turn?: Turn };
  };
  beat: {
    input: { workers: Record<string, number>; left?: string };
    reply: Change & { departures: number };
  };
}

/** These replies are parsed: the platform reads queues that other operators can write to. */
export interface AdminOps {
  status: { input: object; reply: unknown };
  failing: { input: { first: number; last: number }; reply: unknown };
  retry: { input: { keys: readonly string[] }; reply: { retried: number } };
  pause: { input: { paused: boolean }; reply: Change };
  remove: { input: object; reply: { workers: number } };
}

export interface MapEntry {
  key: string;
  value?: string;
  stamp?: number;
}

export interface MapOps {
  sync: {
    input: { entries: MapEntry[]; revision: number };
    reply: { stamps?: number[]; entries?: (MapEntry & { stamp: number })[]; revision: number };
  };
}

export const workScript = new Script<WorkOps>(queueLua);
export const adminScript = new Script<AdminOps>(queueLua);
export const mapScript = new Script<MapOps>(mapLua);
