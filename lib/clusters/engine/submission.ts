import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { sendSignal } from "../../agent/process-family.js";

const LAST_LINES = 20;
const KILL_AFTER_MS = 5000;
/** A descendant may hold the pipes open after the command has ended. */
const OUTPUT_WAIT_MS = 500;

/** Runs its arguments, and ends their process group if its standard input closes before it has had a line. */
const LIFELINE = 'exec 3<&0; (read -r _ <&3 || kill -TERM 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';

/** An engine's command while it runs. Should we be killed before `letGo`, it leaves the engine's queue by itself. */
export class Submission {
  /** Resolves, when the command has ended, to how it did: "with code 1". */
  readonly ended: Promise<string>;
  readonly lastLines: string[] = [];
  readonly #child: ChildProcess;

  constructor(command: string[], env: NodeJS.ProcessEnv, onLine: (line: string) => void) {
    // Detached, it does not get the terminal's Ctrl-C, which would cut the ranks' shutdown short.
    const child = spawn("/bin/sh", ["-c", LIFELINE, "sh", ...command], { env, detached: true });
    this.#child = child;
    child.stdin.on("error", () => {});
    for (const stream of [child.stdout, child.stderr]) {
      createInterface(stream).on("line", (line) => {
        if (line.trim() && this.lastLines.push(line) > LAST_LINES) this.lastLines.shift();
        onLine(line);
      });
    }
    this.ended = new Promise((resolve) => {
      child.on("error", (error) => resolve(`before it started (${error.message})`));
      child.on("exit", (code, signal) => {
        const finish = () => {
          clearTimeout(timer);
          for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
          resolve(`with ${signal ?? `code ${code}`}`);
        };
        const timer = setTimeout(() => setImmediate(finish), OUTPUT_WAIT_MS);
        child.on("close", finish);
      });
    });
  }

  /** From here on the agents notice a driver that is gone, and give their ranks time to end. */
  letGo(): void {
    this.#child.stdin!.end("\n");
  }

  /** Gives the command `patienceMs` to end by itself, and then cancels it. Resolves when it has ended. */
  async end(patienceMs: number): Promise<void> {
    const { pid } = this.#child;
    const timers = [
      setTimeout(() => pid && sendSignal(-pid, "SIGTERM"), patienceMs),
      setTimeout(() => pid && sendSignal(-pid, "SIGKILL"), patienceMs + KILL_AFTER_MS),
    ];
    await this.ended;
    timers.forEach(clearTimeout);
  }
}
