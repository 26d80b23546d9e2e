import { constants } from "node:os";
import { isatty } from "node:tty";

/** Those that end a job, unless the user chooses others. */
export const ENDING_SIGNALS: readonly NodeJS.Signals[] = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"];
/** How a scheduler tells a job that its time is nearly up. */
export const WARNING_SIGNALS: readonly NodeJS.Signals[] = ["SIGUSR1", "SIGUSR2"];

export const isSignalName = (name: unknown): name is NodeJS.Signals =>
  typeof name === "string" && Object.hasOwn(constants.signals, name);

/** As a shell gives it. */
export const signalExitCode = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

/**
 * Node undoes nohup's "ignore SIGHUP" as it starts. The only sign of nohup that is left is that no stream is a
 * terminal.
 */
export const shouldOutliveHangUp = (): boolean => ![0, 1, 2].some(isatty);
