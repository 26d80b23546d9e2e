import type { User } from "../data/user.js";
import type { FederatedTask, Split } from "../task.js";

/** A symbol, so that what it holds is no part of the public `FederatedTask`. */
export const BUILT_IN = Symbol("built-in task");

/** What only a built-in task has. */
export interface BuiltInExtras {
  /** Our name for a tensor of FLUTE's model, or `undefined` for one that ours does without. Ours stay as they are. */
  renameTensor(name: string): string | undefined;
  /** Warns of data that can be trained on, but is probably not what was meant. */
  inspectUsers?(users: User[], split: Split): void;
}

export type WithExtras<Task> = Task & { [BUILT_IN]: BuiltInExtras };

export const extrasOf = (task: FederatedTask): BuiltInExtras | undefined =>
  (task as Partial<WithExtras<FederatedTask>>)[BUILT_IN];
