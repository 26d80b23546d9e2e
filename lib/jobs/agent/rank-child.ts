import { type ChildProcess, spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { ReadStream } from "node:tty";
import { isDeepStrictEqual } from "node:util";
import type { EnvChanges, RankExit, StreamName, TerminalSize } from "../../protocol/messages.js";
import { type RankReply, Variable } from "../../protocol/rank.js";
import { requirePipes } from "../../support/system/descriptors.js";
import { readProcess } from "../../support/system/process-table.js";
import { withMpiDescriptor } from "./mpi-descriptor.js";
import type { OutputSource } from "./output.js";
import type { Pipe, RankPipes } from "./pipes.js";
import { setSize } from "./terminals.js";

export type Ending = Pick<RankExit, "exitCode" | "signal" | "time" | "error">;

/** How a process is started. */
export interface Launch {
  argv: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** A program asks once whether it has a terminal, so one that is reused must keep the same answer. */
  hasTerminals: boolean[];
  mergesStreams: boolean;
  terminalSize?: TerminalSize;
}

/** How long a rank may take to exit once it has said that it will. */
const EXIT_TIMEOUT_MS = 3000;

/** A process can take new values of these, since none is read just once. Any other may be, as OMP_NUM_THREADS is. */
export const RUN_VARIABLES = [
  "MASTER_PORT",
  "TORCHELASTIC_ERROR_FILE",
  "TORCHELASTIC_RESTART_COUNT",
  "TORCHELASTIC_RUN_ID",
  Variable.context,
  "TORCHELASTIC_USE_AGENT_STORE",
  Variable.resultFile,
  Variable.store,
];

function failureToStart(program: string, { code }: NodeJS.ErrnoException): Ending {
  const advice = code === "ENOENT" ? "was not found. Check its path, or PATH" : `could not be run (${code})`;
  const error = { name: "Error", message: `The program "${program}" ${advice}.` };
  return { exitCode: code === "ENOENT" ? 127 : 126, signal: null, time: Date.now(), error };
}

function readEndOf({ readFd: fd, writeFd, isTerminal }: Pipe): OutputSource {
  if (!isTerminal) {
    closeSync(writeFd);
    return { stream: new Socket({ fd, writable: false }), fd };
  }
  // We keep the rank's end open too. Once that is closed, Node drops what it has not yet read.
  return { stream: new ReadStream(fd).on("close", () => closeSync(writeFd)), fd, isTerminal };
}

/**
 * A rank's process. Under `reuseRanks` it serves one `RankProcess` after another, and is idle between them. A standby
 * is idle before its first.
 */
export class RankChild {
  /** Without stdout, if that goes with stderr. */
  readonly outputs = new Map<StreamName, OutputSource>();
  readonly exited: Promise<Ending>;
  /** Replaced for each run. Chaining on `exited` would hold every earlier run in memory. */
  onExit?: (ending: Ending) => void;

  readonly #launch: Launch;
  readonly #child: ChildProcess;
  readonly #pipes: RankPipes;
  readonly #changeable: readonly string[];
  #terminalSize?: TerminalSize;
  #isRunning = true;
  #exitTimer?: NodeJS.Timeout;
  #forcedExitCode?: number;
  /** Set while it is idle: answers its `returned` or `standing-by` request. */
  #wake?: (reply: RankReply) => void;

  /** `changeable` names the variables of which it can take new values while it is idle. */
  constructor(launch: Launch, pipes: RankPipes, changeable: readonly string[] = RUN_VARIABLES) {
    const { stdout, stderr } = pipes;
    const [program, ...args] = launch.argv as [string, ...string[]];
    const child = spawn(program, args, {
      cwd: launch.cwd,
      ...withMpiDescriptor(["inherit", stdout?.writeFd ?? "pipe", stderr?.writeFd ?? "pipe"], launch.env),
      detached: true,
    });
    requirePipes(child);
    this.#launch = launch;
    this.#child = child;
    this.#pipes = pipes;
    this.#changeable = changeable;
    this.#terminalSize = launch.terminalSize;

    if (!stdout || stdout !== stderr)
      this.outputs.set("stdout", stdout ? readEndOf(stdout) : { stream: child.stdout! });
    this.outputs.set("stderr", stderr ? readEndOf(stderr) : { stream: child.stderr! });
    for (const { stream } of this.outputs.values()) stream.on("error", () => {});
    this.exited = new Promise<Ending>((resolve) => {
      child.on("exit", (exitCode, signal) => resolve({ exitCode, signal, time: Date.now() }));
      child.on("error", (error) => resolve(failureToStart(program, error)));
    }).then((ending) => {
      this.#isRunning = false;
      clearTimeout(this.#exitTimer);
      if (this.#forcedExitCode !== undefined)
        ending = { ...ending, exitCode: this.#forcedExitCode, signal: null };
      this.onExit?.(ending);
      return ending;
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** A rank that has announced its exit must not be signalled, or it would lose its exit code. */
  get isExiting(): boolean {
    return this.#isRunning && this.#exitTimer !== undefined;
  }

  get isRunning(): boolean {
    return this.#isRunning;
  }

  /** Whether it is alive and waits for a run. */
  get isIdle(): boolean {
    return this.#wake !== undefined && this.#isRunning && readProcess(this.pid!) !== undefined;
  }

  /** Whether its output can be divided between runs. */
  get canIdle(): boolean {
    return [...this.outputs.values()].every(({ stream, fd }) => fd !== undefined && !stream.destroyed);
  }

  signal(signal: NodeJS.Signals): void {
    if (this.#isRunning) this.#child.kill(signal);
  }

  resize(size: TerminalSize | undefined): void {
    if (!this.#isRunning || !size || !this.#terminalSize || isDeepStrictEqual(size, this.#terminalSize))
      return;
    this.#terminalSize = size;
    for (const [name, { isTerminal }] of this.outputs) if (isTerminal) setSize(this.#pipes[name]!, size);
    this.signal("SIGWINCH");
  }

  expectExit(exitCode: number): void {
    if (!this.#isRunning) return;
    this.#exitTimer ??= setTimeout(() => {
      this.#forcedExitCode = exitCode;
      this.signal("SIGKILL");
    }, EXIT_TIMEOUT_MS);
  }

  /** Resolves to the reply to its request, on `resume` or `dismiss`. */
  idle(): Promise<RankReply> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** Whether it would do in place of a new process. */
  fits(launch: Launch): boolean {
    const changes = this.#changesIn(launch.env);
    const env = { ...this.#launch.env, ...changes };
    const { terminalSize } = this.#launch;
    const wanted = { ...launch, terminalSize, env: { ...launch.env, ...changes } };
    return this.isIdle && isDeepStrictEqual({ ...this.#launch, env }, wanted);
  }

  resume({ env, terminalSize }: Launch): void {
    this.resize(terminalSize);
    this.#reply({ env: this.#changesIn(env) });
  }

  /** Has an idle process exit. */
  dismiss(): void {
    if (this.#wake) this.expectExit(0);
    this.#reply({});
  }

  /** For a process whose output nobody has read. */
  closeOutputs(): void {
    for (const { stream } of this.outputs.values()) stream.destroy();
  }

  #changesIn(env: NodeJS.ProcessEnv): EnvChanges {
    return Object.fromEntries(this.#changeable.map((name) => [name, env[name] ?? null]));
  }

  #reply(reply: RankReply): void {
    this.#wake?.(reply);
    this.#wake = undefined;
  }
}
