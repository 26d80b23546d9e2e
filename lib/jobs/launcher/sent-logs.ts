import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { AgentEvent, ProcessSpec } from "../../protocol/messages.js";
import { incompleteLogs, LogFile } from "../agent/log-file.js";

/** Writes the log files that hosts on other machines send during one attempt. */
export class SentLogs implements Disposable {
  readonly #folder: string | undefined;
  readonly #attempt: number;
  readonly #notify: (message: string) => void;
  readonly #files = new Map<string, LogFile | undefined>();
  #hasFailed = false;

  constructor(folder: string | undefined, attempt: number, notify: (message: string) => void) {
    this.#folder = folder;
    this.#attempt = attempt;
    this.#notify = notify;
  }

  write(
    { rank, stream, text }: Extract<AgentEvent, { type: "log-file" }>,
    nodeRank: number,
    processesOfHost: ProcessSpec[],
  ): void {
    const { localRank } = processesOfHost[rank - processesOfHost[0]!.rank]!;
    const folder = join(this.#folder!, `node_${nodeRank}`, `attempt_${this.#attempt}`, String(localRank));
    const path = join(folder, stream === "stdout" ? "stdout.log" : "stderr.log");
    if (!this.#files.has(path)) this.#files.set(path, this.#open(path));
    this.#files.get(path)?.write(Buffer.from(text, "latin1"));
  }

  [Symbol.dispose](): void {
    for (const file of this.#files.values()) file?.close();
  }

  /** The ranks are training by now, so a folder that is wrong costs only the logs. */
  #open(path: string): LogFile | undefined {
    try {
      mkdirSync(dirname(path), { recursive: true });
      return new LogFile(path, this.#onError);
    } catch (error) {
      this.#onError(path, error as Error);
      return undefined;
    }
  }

  readonly #onError = (path: string, error: Error): void => {
    if (!this.#hasFailed) this.#notify(incompleteLogs(path, error));
    this.#hasFailed = true;
  };
}
