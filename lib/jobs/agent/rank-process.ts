import { existsSync } from "node:fs";
import { join } from "node:path";
import { type ErrorRecord, readErrorFile } from "../../protocol/error-file.js";
import type { AgentEvent, ProcessSpec, RankExit, StopSignals } from "../../protocol/messages.js";
import { type RankReply, Variable } from "../../protocol/rank.js";
import { handlesSignal, isReadingStdin } from "../../support/system/process-table.js";
import { rankEnvironment } from "./environment.js";
import { LogFile, makeLogFolder, type OnLogError } from "./log-file.js";
import { LogTail } from "./log-tail.js";
import { OutputRelay, type OutputSinks } from "./output.js";
import { findPythonError } from "./python-traceback.js";
import type { Ending, Launch, RankChild } from "./rank-child.js";

export interface RankSettings {
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** The attempt's log folder. */
  folder: string;
  sendsLogs?: boolean;
  send: (event: AgentEvent) => Promise<void>;
  onLogError: OnLogError;
}

const folderOf = (spec: ProcessSpec, { folder }: RankSettings) => join(folder, String(spec.localRank));
const errorFileOf = (spec: ProcessSpec, settings: RankSettings) =>
  join(folderOf(spec, settings), "error.json");

export function launchOf(spec: ProcessSpec, settings: RankSettings): Launch {
  const env = rankEnvironment(settings.env, spec, errorFileOf(spec, settings));
  env[Variable.statusRank] = String(spec.rank);
  const { stdout, stderr } = spec.outputs;
  return {
    argv: spec.argv,
    cwd: settings.cwd,
    env,
    hasTerminals: [stdout, stderr].map(({ terminal }) => terminal !== undefined),
    mergesStreams: stdout.withStderr === true,
    terminalSize: stdout.terminal ?? stderr.terminal,
  };
}

/** One rank in one attempt: relays its output, and sends its `exit` event. */
export class RankProcess {
  readonly spec: ProcessSpec;
  readonly errorFile: string;
  readonly child: RankChild;
  /** Resolves when the process has exited, or has become idle. */
  readonly ended: Promise<Ending>;
  /** Resolves once the `exit` event is sent. */
  readonly reported: Promise<void>;

  readonly #tail = new LogTail();
  readonly #relays: OutputRelay[];
  readonly #stopSignals = new Set<NodeJS.Signals>();
  #end!: (ending: Ending) => void;
  #unwrittenError?: { error: ErrorRecord; time: number };
  #running = true;

  /** `start` is called once the rank's log folder is there. */
  constructor(spec: ProcessSpec, settings: RankSettings, start: () => RankChild) {
    const { send, onLogError } = settings;
    const folder = folderOf(spec, settings);
    const hasFolder = makeLogFolder(folder, onLogError);
    this.spec = spec;
    this.errorFile = errorFileOf(spec, settings);
    this.child = start();

    const { rank } = spec;
    this.#relays = [...this.child.outputs].map(([stream, source]) => {
      const { relay, file, terminal } = spec.outputs[stream];
      let log: OutputSinks["log"];
      if (file && settings.sendsLogs)
        log = { write: (chunk) => send({ type: "log-file", rank, stream, text: chunk.toString("latin1") }) };
      else if (file && hasFolder) log = new LogFile(join(folder, `${stream}.log`), onLogError);
      const lines = async (text: string) => {
        this.#tail.add(stream, text);
        if (relay) await send({ type: "output", rank, stream, text });
      };
      const drawing = (text: string) => {
        const isPrompt = !text.endsWith("\n") && isReadingStdin(this.child.pid!);
        return send({ type: "draw", rank, stream, text, isPrompt });
      };
      return new OutputRelay(source, { log, lines, drawing: terminal && drawing });
    });

    this.ended = new Promise((resolve) => (this.child.onExit = this.#end = resolve));
    this.reported = this.ended.then(async (ending) => {
      this.#running = false;
      await Promise.all(this.#relays.map((relay) => relay.catchUp()));
      await send({ type: "exit", exit: this.#describe(ending) });
    });
  }

  get rank(): number {
    return this.spec.rank;
  }

  get isRunning(): boolean {
    return this.#running;
  }

  signal(signal: NodeJS.Signals): void {
    if (this.#running) this.child.signal(signal);
  }

  /** The signal that is to stop it, which is then not held against it. */
  chooseStopSignal({ signal, alternative }: StopSignals): NodeJS.Signals {
    const pid = this.child.pid!;
    if (alternative && !handlesSignal(pid, signal) && handlesSignal(pid, alternative)) signal = alternative;
    if (this.#running) this.#stopSignals.add(signal);
    return signal;
  }

  /** Its function has returned, and its process stays. To the driver, that is an exit with 0. */
  keep(): Promise<RankReply> {
    for (const relay of this.#relays) relay.detach();
    this.#end({ exitCode: 0, signal: null, time: Date.now() });
    return this.child.idle();
  }

  /** For an error that the rank could not write to its error file. */
  recordError(error: ErrorRecord): void {
    this.#unwrittenError = { error, time: Date.now() };
  }

  async closeOutput(): Promise<void> {
    await Promise.all(this.#relays.map((relay) => relay.close()));
  }

  #describe(ending: Ending): RankExit {
    const { rank, resultFile, isService } = this.spec;
    const { exitCode, signal } = ending;
    const stopped = signal ? this.#stopSignals.has(signal) : this.#stopSignals.size > 0;
    const succeeded = exitCode === 0 && (resultFile === undefined || existsSync(resultFile));
    if (succeeded) return { rank, isService, ...ending, succeeded, stopped, logTail: [] };

    // Python exits with 1 after a traceback, unless a signal or a C++ destructor gets there first.
    const mayHaveRaised = exitCode === 1 || signal === "SIGABRT" || (stopped && signal !== null);
    const error = ending.error ?? (mayHaveRaised ? findPythonError(this.#tail.lines("stderr")) : undefined);
    const recorded = exitCode === 0 ? undefined : (this.#unwrittenError ?? readErrorFile(this.errorFile));
    return {
      rank,
      isService,
      ...ending,
      error,
      ...recorded,
      succeeded,
      stopped,
      logTail: this.#tail.lines(),
    };
  }
}
