import type {
  AgentCommand,
  AgentEvent,
  ProcessSpec,
  RankExit,
  StopSignals,
} from "../../protocol/messages.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import type { Host } from "../clusters/cluster.js";
import { nextEvent } from "./agent-events.js";
import { blame, type HostedExit, isBystander, withEarlierFailure } from "./blame.js";
import type { JobOutput } from "./output.js";
import { isHostLoss } from "./restarts.js";
import { onResize } from "./terminal.js";
import type { TrainingError } from "./training-error.js";

/** After a bystander's failure, how long the rank that caused it gets to exit with a code of its own. */
const CAUSE_WAIT_MS = 3000;
/** Past the shutdown timeout, how long an interrupted job waits for an agent that does not answer. */
const AGENT_WAIT_MS = 15_000;

export interface AttemptOptions {
  hosts: Host[];
  /** For each host. */
  processes: ProcessSpec[][];
  /** Whether the cluster can replace a lost host. If not, a loss ends the job. */
  replaceable: boolean;
  shutdownTimeoutMs: number;
  output: JobOutput;
  /** Aborts when the job is to end for good, which `interrupt` brings about. */
  interruption: AbortSignal;
  interrupt: (error: unknown) => void;
  notify: (message: string) => void;
}

/** One run of all of a job's ranks. It follows each agent's events, and stops every rank once one has failed. */
export class Attempt {
  /** Whether some agent failed or was lost, and so never said that its ranks had ended. */
  hadHostError = false;

  readonly #options: AttemptOptions;
  readonly #exits: HostedExit[] = [];
  /** The ranks that have yet to succeed. Services are not among them, as they run until they are stopped. */
  readonly #unfinished: Set<number>;
  #hostLoss?: TrainingError;
  #causeTimer?: NodeJS.Timeout;
  #giveUpTimer?: NodeJS.Timeout;

  constructor(options: AttemptOptions) {
    this.#options = options;
    const workers = options.processes.flat().filter(({ isService }) => !isService);
    this.#unfinished = new Set(workers.map(({ rank }) => rank));
  }

  /** Resolves to the ranks' failure, if any. Rejects if the job was interrupted or a host was lost. */
  async run(start: {
    attempt: number;
    resumes: boolean;
    reuse: boolean;
  }): Promise<TrainingError | undefined> {
    const { hosts, processes, interruption } = this.#options;
    interruption.throwIfAborted();
    const draws = processes.flat().some(({ outputs }) => outputs.stdout.terminal ?? outputs.stderr.terminal);
    using _ = draws ? onResize((size) => this.#tellAgents({ type: "resize", size })) : undefined;
    await Promise.all(
      hosts.map((host, index) => {
        void host.agent.send({ type: "start", ...start, processes: processes[index]! });
        return this.#follow(host, processes[index]!).catch((error: unknown) => this.#onHostError(error));
      }),
    );
    clearTimeout(this.#causeTimer);
    clearTimeout(this.#giveUpTimer);
    if (interruption.aborted) throw withEarlierFailure(interruption.reason, this.#exits, hosts.length);
    if (this.#hostLoss) throw withEarlierFailure(this.#hostLoss, this.#exits, hosts.length);
    return this.#exits.every((exit) => exit.succeeded) ? undefined : blame(this.#exits, hosts.length);
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.#tellAgents({ type: "signal", signal });
  }

  /** Stops the ranks of a job that was interrupted, and does not wait for ever for an agent that hangs. */
  abort(signals?: StopSignals): void {
    const { hosts, shutdownTimeoutMs } = this.#options;
    this.#stopRanks(signals);
    this.#giveUpTimer ??= setTimeout(
      () => hosts.forEach(({ agent }) => agent.close()),
      Math.min(shutdownTimeoutMs + AGENT_WAIT_MS, MAX_DURATION_MS),
    );
  }

  #stopRanks({ signal, alternative }: StopSignals = { signal: "SIGTERM" }): void {
    this.#tellAgents({ type: "stop", signal, alternative });
  }

  #tellAgents(command: AgentCommand): void {
    for (const { agent } of this.#options.hosts) void agent.send(command);
  }

  async #follow(host: Host, processes: ProcessSpec[]): Promise<void> {
    const { hosts, output, interrupt, notify } = this.#options;
    for (;;) {
      const event = await nextEvent(host);
      if (event.type === "finished") return;
      if (event.type === "exit") this.#onExit(host, event.exit);
      else if (event.type === "notice")
        notify(hosts.length > 1 ? `${host.name}: ${event.message}` : event.message);
      else if (event.type === "report") await this.#onReport(host, event);
      else if (event.type === "draw") await output.draw(event);
      else if (event.type === "output")
        await output.log(event, processes[event.rank - processes[0]!.rank]!).catch(interrupt);
    }
  }

  #onExit(host: Host, exit: RankExit): void {
    void this.#options.output.finish(exit.rank);
    // The work is done, so it does not matter how a service ends.
    if (this.#unfinished.size === 0) return;
    this.#exits.push({ ...exit, host: host.name });
    if (exit.succeeded) {
      this.#unfinished.delete(exit.rank);
      if (this.#unfinished.size === 0) this.#stopRanks();
    } else if (isBystander(exit)) this.#causeTimer ??= setTimeout(() => this.#stopRanks(), CAUSE_WAIT_MS);
    else this.#stopRanks();
  }

  async #onReport({ agent }: Host, event: Extract<AgentEvent, { type: "report" }>): Promise<void> {
    let error: string | undefined;
    await this.#options.output.report(event).catch((thrown: unknown) => {
      error = "The driver failed to take this report.";
      this.#options.interrupt(thrown);
    });
    if (event.id !== undefined) void agent.send({ type: "reply", id: event.id, error });
  }

  #onHostError(error: unknown): void {
    this.hadHostError = true;
    if (!isHostLoss(error) || !this.#options.replaceable) return this.#options.interrupt(error);
    this.#hostLoss ??= error;
    this.#stopRanks();
  }
}
