import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, existsSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { type ErrorRecord, readErrorFile } from "../../protocol/error-file.js";
import type { AgentEvent, ProcessSpec, RankExit } from "../../protocol/messages.js";
import { requirePipes } from "../../support/system/descriptors.js";
import { rankEnvironment } from "./environment.js";
import { LogFile, makeLogFolder, type OnLogError } from "./log-file.js";
import { LogTail } from "./log-tail.js";
import { withMpiDescriptor } from "./mpi-descriptor.js";
import { OutputRelay } from "./output.js";
import type { Pipe } from "./pipes.js";
import { findPythonError } from "./python-traceback.js";

export interface RankSettings {
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** The attempt's log folder. */
  folder: string;
  send: (event: AgentEvent) => Promise<void>;
  onLogError: OnLogError;
}

type Ending = Pick<RankExit, "exitCode" | "signal" | "time" | "error">;

/** How long a rank may take to exit once it has said that it will. */
const EXIT_TIMEOUT_MS = 3000;

function failureToStart(program: string, { code }: NodeJS.ErrnoException): Ending {
  const advice = code === "ENOENT" ? "was not found. Check its path, or PATH" : `could not be run (${code})`;
  const error: ErrorRecord = { name: "Error", message: `The program "${program}" ${advice}.` };
  return { exitCode: code === "ENOENT" ? 127 : 126, signal: null, time: Date.now(), error };
}

/** One rank: starts it, relays its output, and sends its `exit` event. */
export class RankProcess {
  readonly errorFile: string;
  readonly exited: Promise<Ending>;
  /** Resolves once the `exit` event is sent. */
  readonly reported: Promise<void>;

  readonly #spec: ProcessSpec;
  readonly #child: ChildProcess;
  readonly #tail = new LogTail();
  readonly #relays: OutputRelay[];
  readonly #stopSignals = new Set<NodeJS.Signals>();
  #exitTimer?: NodeJS.Timeout;
  #forcedExitCode?: number;
  #unwrittenError?: { error: ErrorRecord; time: number };
  #running = true;

  constructor(spec: ProcessSpec, { cwd, env, folder, send, onLogError }: RankSettings, pipes: Pipe[]) {
    const rankFolder = join(folder, String(spec.localRank));
    const hasFolder = makeLogFolder(rankFolder, onLogError);
    this.#spec = spec;
    this.errorFile = join(rankFolder, "error.json");

    const [program, ...args] = spec.argv as [string, ...string[]];
    const child = spawn(program, args, {
      cwd,
      ...withMpiDescriptor(
        ["inherit", pipes[0]?.writeFd ?? "pipe", pipes[1]?.writeFd ?? "pipe"],
        rankEnvironment(env, spec, this.errorFile),
      ),
      detached: true,
    });
    requirePipes(child);
    for (const pipe of pipes) closeSync(pipe.writeFd);
    this.#child = child;

    this.#relays = (["stdout", "stderr"] as const).map((stream, index) => {
      const { relay, file } = spec.outputs[stream];
      const source = child[stream] ?? new Socket({ fd: pipes[index]!.readFd, writable: false });
      const log = file && hasFolder ? new LogFile(join(rankFolder, `${stream}.log`), onLogError) : undefined;
      return new OutputRelay(source, log, async (text) => {
        this.#tail.add(stream, text);
        if (relay) await send({ type: "output", rank: spec.rank, stream, text });
      });
    });

    this.exited = new Promise<Ending>((resolve) => {
      child.on("exit", (exitCode, signal) => resolve({ exitCode, signal, time: Date.now() }));
      child.on("error", (error) => resolve(failureToStart(program, error)));
    });
    this.reported = this.exited.then(async (ending) => {
      this.#running = false;
      clearTimeout(this.#exitTimer);
      await Promise.all(this.#relays.map((relay) => relay.catchUp()));
      await send({ type: "exit", exit: this.#describe(ending) });
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  get isExiting(): boolean {
    return this.#running && this.#exitTimer !== undefined;
  }

  signal(signal: NodeJS.Signals): void {
    if (this.#running) this.#child.kill(signal);
  }

  noteStopSignal(signal: NodeJS.Signals): void {
    if (this.#running) this.#stopSignals.add(signal);
  }

  expectExit(exitCode: number): void {
    this.#exitTimer ??= setTimeout(() => {
      this.#forcedExitCode = exitCode;
      this.signal("SIGKILL");
    }, EXIT_TIMEOUT_MS);
  }

  /** For an error that the rank could not write to its error file. */
  recordError(error: ErrorRecord): void {
    this.#unwrittenError = { error, time: Date.now() };
  }

  async closeOutput(): Promise<void> {
    await Promise.all(this.#relays.map((relay) => relay.close()));
  }

  #describe(ending: Ending): RankExit {
    const { rank, resultFile } = this.#spec;
    if (this.#forcedExitCode !== undefined)
      ending = { ...ending, exitCode: this.#forcedExitCode, signal: null };
    const { exitCode, signal } = ending;
    const stopped = signal ? this.#stopSignals.has(signal) : this.#stopSignals.size > 0;
    const succeeded = exitCode === 0 && (resultFile === undefined || existsSync(resultFile));
    if (succeeded) return { rank, ...ending, succeeded, stopped, logTail: [] };

    // Python exits with 1 after a traceback, unless a signal or a C++ destructor gets there first.
    const mayHaveRaised = exitCode === 1 || signal === "SIGABRT" || (stopped && signal !== null);
    const error = ending.error ?? (mayHaveRaised ? findPythonError(this.#tail.lines("stderr")) : undefined);
    const recorded = exitCode === 0 ? undefined : (this.#unwrittenError ?? readErrorFile(this.errorFile));
    return { rank, ...ending, error, ...recorded, succeeded, stopped, logTail: this.#tail.lines() };
  }
}
