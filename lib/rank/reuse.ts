/** Takes a rank's process from one run to the next, under `reuseRanks`. */
import type { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { forgetClasses } from "../payload/identity.js";
import {
  isLoadingModule,
  resetRunState,
  runStateUsedByModule,
  trackRunState,
  usesRunState,
} from "../support/system/run-state.js";
import { forgetWarnings } from "../support/validation/warnings.js";
import { askAgent } from "./agent-link.js";

/** Destroying a group finishes its queued collectives, which a peer may never join. */
const RESET_TIMEOUT_MS = 2000;
/** A socket that was closed stays active for a turn or two of the event loop. */
const TURNS_TO_CLOSE = 3;

type Listener = (...args: unknown[]) => void;

/** What keeps the event loop alive, such as "Timeout", beyond `usual`. */
function activeBeyond(usual: readonly string[]): string | undefined {
  const unmatched = [...usual];
  return process.getActiveResourcesInfo().find((kind) => {
    const index = unmatched.indexOf(kind);
    if (index >= 0) unmatched.splice(index, 1);
    return index < 0;
  });
}

export class ReusableRank {
  /** Opened now, since it stays open after a prompt and would then look like something that the function left. */
  readonly #keyboard = isatty(0) ? process.stdin : undefined;
  /** The standard streams. */
  readonly #usual = process.getActiveResourcesInfo().filter((kind) => ["PipeWrap", "TTYWrap"].includes(kind));
  #exitListeners: Listener[] = [];
  #folder = process.cwd();

  constructor() {
    trackRunState();
    // One run's SIGTERM handler must not save its checkpoint into the next. A module's listeners stay, as it does.
    const events: EventEmitter = process;
    events.on("newListener", (name: string | symbol, listener: Listener) => {
      if (isLoadingModule()) return;
      if (name === "exit") this.#exitListeners.push(listener);
      else usesRunState("process.on()", () => events.off(name, listener));
    });
  }

  /** Call once the function's modules have loaded. */
  beginCall(): void {
    this.#folder = process.cwd();
  }

  /**
   * Call once the result is written. Blocks until the next run, and resolves to whether there is one. If not, the
   * process is to exit as any rank does, which also ends whatever could not be reset.
   */
  async waitForNextRun(exit: () => never): Promise<boolean> {
    // The run has succeeded. What fails from here on, as a collective that nobody awaited does, would not have
    // happened in a process that had exited.
    if (process.hasUncaughtExceptionCaptureCallback()) return false;
    process.setUncaughtExceptionCaptureCallback(exit);
    const obstacle = this.#obstacleInCode() ?? (await this.#reset(exit));
    const { env } = askAgent({ type: "returned", pid: process.pid, obstacle });
    if (!env) return false;
    process.setUncaughtExceptionCaptureCallback(null);
    for (const [name, value] of Object.entries(env)) {
      if (value === null) delete process.env[name];
      else process.env[name] = value;
    }
    return true;
  }

  #obstacleInCode(): string | undefined {
    const call = runStateUsedByModule();
    if (call) return `a module calls ${call} as it loads. Move that call into the function`;
    if (this.#keyboard?.readableFlowing) return "the function is still reading the standard input";
    const waiting = new Set<unknown>(process.listeners("exit"));
    if (this.#exitListeners.splice(0).some((listener) => waiting.has(listener)))
      return `the function left a listener for the process's "exit" event`;
    return undefined;
  }

  /** Resolves to why the process is not fit for another run, if that is so. */
  async #reset(exit: () => never): Promise<string | undefined> {
    const timer = setTimeout(exit, RESET_TIMEOUT_MS);
    await resetRunState();
    clearTimeout(timer);
    forgetClasses();
    forgetWarnings();
    process.chdir(this.#folder);
    process.exitCode = undefined;

    await new Promise(setImmediate);
    for (let turn = 0; turn < TURNS_TO_CLOSE && activeBeyond(this.#usual); turn++) await sleep(1);
    const kind = activeBeyond(this.#usual);
    return kind && `a timer, socket or process (${kind}) was still open. End it before the function returns`;
  }
}
