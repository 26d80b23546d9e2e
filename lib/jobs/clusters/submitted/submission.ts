import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { ProcessFamily } from "../../agent/process-family.js";
import { findProgram } from "../../../support/system/programs.js";
import { requirePipes, unrefChild } from "../../../support/system/descriptors.js";

const LAST_LINES = 20;
/** When srun is killed, a helper of its own gives the allocation back. */
const HELPER_GRACE_MS = 2000;
/** A descendant may hold the pipes open after the command has ended. */
const OUTPUT_WAIT_MS = 500;

/** Runs its arguments, and ends their process group if its standard input closes before it has had a line. */
const END_WITH_DRIVER =
  'exec 3<&0; (read -r _ <&3 || kill -TERM 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';

export function checkProgram(program: string): void {
  if (program.includes("/") ? existsSync(program) : findProgram(program)) return;
  throw new Error(`${program} was not found. Put it on the PATH, or give its path as the cluster's program.`);
}

/** An engine's command while it runs. Should we be killed before `outliveDriver`, it leaves the engine's queue by itself. */
export class Submission {
  /** Resolves, when the command has ended, to how it did: "with code 1". */
  readonly ended: Promise<string>;
  readonly lastLines: string[] = [];
  readonly #child: ChildProcess;
  /** Until then a shell that watches us runs beside the command, and `cancel` must wait for that too. */
  #outlivesDriver = false;

  constructor(command: string[], env: NodeJS.ProcessEnv, onLine: (line: string) => void) {
    // Detached, it does not get the terminal's Ctrl-C, which would cut the ranks' shutdown short.
    const child = spawn("/bin/sh", ["-c", END_WITH_DRIVER, "sh", ...command], { env, detached: true });
    this.#child = requirePipes(child);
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

  /** Stops ending the command when we are killed: agents that have joined notice that, and give their ranks time. */
  outliveDriver(): void {
    this.#outlivesDriver = true;
    this.#child.stdin!.end("\n");
  }

  unref(): void {
    unrefChild(this.#child);
  }

  /** Resolves to whether the command ends by itself in that time. */
  async endsWithin(timeoutMs: number): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<false>((resolve) => (timer = setTimeout(resolve, timeoutMs, false)));
    return Promise.race([this.ended.then(() => true), timeout]).finally(() => clearTimeout(timer));
  }

  /** Ends the command and what it has started, such as an ssh that waits for a dead host. */
  async cancel(graceMs: number): Promise<void> {
    if (this.#outlivesDriver && (await this.endsWithin(0))) return;
    const family = new ProcessFamily();
    family.addGroup(this.#child.pid!);
    family.signal("SIGTERM");
    if (!(await this.endsWithin(graceMs))) this.#child.kill("SIGKILL");
    const killAt = performance.now() + HELPER_GRACE_MS;
    await family.gone(() => killAt);
    await this.ended;
  }
}
