import type {
  AgentCommand,
  AgentEvent,
  Assignment,
  ProcessSpec,
  RankExit,
  ShardFailure,
  StopSignals,
} from "../../protocol/messages.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import { rankEnded } from "../checkpoints/shards.js";
import type { Host } from "../clusters/cluster.js";
import { nextEvent } from "./agent-events.js";
import { blame, type HostedExit, isBystander, withEarlierFailure } from "./blame.js";
import type { JobOutput } from "./output.js";
import type { ReadyHost } from "./placement.js";
import { isHostLoss } from "./restarts.js";
import { SentLogs } from "./sent-logs.js";
import { RankMonitor } from "./status/monitor.js";
import { onResize } from "./terminal.js";
import type { TrainingError } from "./training-error.js";

/** After a bystander's failure, how long the rank that caused it gets to exit with a code of its own. */
const CAUSE_WAIT_MS = 3000;
/** Past the shutdown timeout, how long an interrupted job waits for an agent that does not answer. */
const AGENT_WAIT_MS = 15_000;

export interface AttemptOptions {
  assignment: Omit<Assignment, "members"> & { members: ReadyHost[] };
  /** For each host. */
  processes: ProcessSpec[][];
  /** Whether the cluster can replace a lost host. If not, a loss ends the job. */
  replaceable: boolean;
  shutdownTimeoutMs: number;
  logFolder?: string;
  output: JobOutput;
  /** Aborts when the job is to end for good, which `interrupt` brings about. */
  interruption: AbortSignal;
  interrupt: (error: unknown) => void;
  notify: (message: string) => void;
}

export function startCommand(
  attempt: number,
  processes: ProcessSpec[][],
  nodeRank: number,
  reuse: boolean,
): AgentCommand {
  const workers = processes.flat().flatMap(({ rank, isService }) => (isService ? [] : rank));
  return { type: "start", attempt, reuse, workers, processes: processes[nodeRank]! };
}

/** Keeps the ranks' terminals, if they have any, at the size of ours. */
export function resizeAlong(
  processes: ProcessSpec[],
  send: (command: AgentCommand) => void,
): Disposable | undefined {
  const draws = processes.some(({ outputs }) => outputs.stdout.terminal ?? outputs.stderr.terminal);
  return draws ? onResize((size) => send({ type: "resize", size })) : undefined;
}

/** One run of all of a job's ranks. It follows each agent's events, and stops every rank once one has failed. */
export class Attempt {
  /** Whether some agent failed or was lost, and so never said that its ranks had ended. */
  hadHostError = false;
  readonly monitor: RankMonitor;

  readonly #options: AttemptOptions;
  readonly #hosts: ReadyHost[];
  readonly #sentLogs: SentLogs;
  readonly #exits: HostedExit[] = [];
  /** The ranks that have yet to succeed. Services are not among them, as they run until they are stopped. */
  readonly #unfinished: Set<number>;
  #hostLoss?: TrainingError;
  #isStopping = false;
  #isMakingRoom = false;
  #hasAbandonedShards = false;
  #causeTimer?: NodeJS.Timeout;
  #giveUpTimer?: NodeJS.Timeout;

  constructor(options: AttemptOptions) {
    this.#options = options;
    this.#hosts = options.assignment.members;
    this.monitor = new RankMonitor(this.#hosts, options.processes, options.notify);
    this.#sentLogs = new SentLogs(options.logFolder, options.assignment.attempt, options.notify);
    const workers = options.processes.flat().filter(({ isService }) => !isService);
    this.#unfinished = new Set(workers.map(({ rank }) => rank));
  }

  /** Resolves to the ranks' failure, if any. Rejects if the job was interrupted or a host was lost. */
  async run(reuse: boolean): Promise<"succeeded" | "made-room" | TrainingError> {
    const { processes, interruption } = this.#options;
    const hosts = this.#hosts;
    using _monitor = this.monitor;
    using _logs = this.#sentLogs;
    interruption.throwIfAborted();
    using _ = resizeAlong(processes.flat(), (command) => this.#tellAgents(command));
    await Promise.all(
      hosts.map((host, index) => {
        void host.agent.send(this.#commandFor(index, reuse));
        return this.#follow(host, index).catch((error: unknown) => this.#onHostError(error));
      }),
    );
    clearTimeout(this.#causeTimer);
    clearTimeout(this.#giveUpTimer);
    if (interruption.aborted) throw withEarlierFailure(interruption.reason, this.#exits, hosts.length);
    if (this.#hostLoss) throw withEarlierFailure(this.#hostLoss, this.#exits, hosts.length);
    if (this.#isMakingRoom) return "made-room";
    return this.#exits.every((exit) => exit.succeeded) ? "succeeded" : blame(this.#exits, hosts.length);
  }

  /** Stops the ranks for the sake of a new host, unless they are ending anyway. Returns whether it did. */
  makeRoom(): boolean {
    if (this.#isStopping || this.#exits.length > 0) return false;
    this.#isMakingRoom = true;
    this.#stopRanks();
    return true;
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.#tellAgents({ type: "signal", signal });
  }

  /** Stops the ranks of a job that was interrupted, and does not wait for ever for an agent that hangs. */
  abort(signals?: StopSignals): void {
    const { shutdownTimeoutMs } = this.#options;
    this.#stopRanks(signals);
    this.#giveUpTimer ??= setTimeout(
      () => this.#hosts.forEach(({ agent }) => agent.close()),
      Math.min(shutdownTimeoutMs + AGENT_WAIT_MS, MAX_DURATION_MS),
    );
  }

  #stopRanks({ signal, alternative }: StopSignals = { signal: "SIGTERM" }): void {
    this.#isStopping = true;
    this.#tellAgents({ type: "stop", signal, alternative });
  }

  #commandFor(nodeRank: number, reuse: boolean): AgentCommand {
    const { assignment, processes } = this.#options;
    if (!this.#hosts[nodeRank]!.buildsCommands)
      return startCommand(assignment.attempt, processes, nodeRank, reuse);
    const members = this.#hosts.map(({ name, address, numProcesses, info }) => ({
      name,
      address,
      numProcesses,
      info,
    }));
    return { type: "assign", nodeRank, ...assignment, members };
  }

  /** Once one rank is gone, no sharded checkpoint can be whole, and ranks on other hosts must not wait for it. */
  #abandonShards(failure: ShardFailure): void {
    if (this.#hasAbandonedShards || this.#hosts.length === 1) return;
    this.#hasAbandonedShards = failure.number === undefined;
    this.#tellAgents({ type: "abandon-shards", number: failure.number, reason: failure.reason });
  }

  #tellAgents(command: AgentCommand): void {
    for (const { agent } of this.#hosts) void agent.send(command);
  }

  async #follow(host: Host, nodeRank: number): Promise<void> {
    const { output, interrupt, notify } = this.#options;
    const processes = this.#options.processes[nodeRank]!;
    for (;;) {
      const event = await nextEvent(host);
      if (event.type === "finished") return;
      if (event.type === "exit") this.#onExit(host, event.exit);
      else if (event.type === "notice")
        notify(this.#hosts.length > 1 ? `${host.name}: ${event.message}` : event.message);
      else if (event.type === "report") await this.#onReport(host, event);
      else if (event.type === "draw") await output.draw(event);
      else if (event.type === "output") await output.log(event, processes).catch(interrupt);
      else if (event.type === "log-file") this.#sentLogs.write(event, nodeRank, processes);
      else if (event.type === "status") this.monitor.noteAnswer(event);
      else if (event.type === "shards-failed") this.#abandonShards(event);
      else if (event.type === "leaving") this.#stopRanks();
    }
  }

  #onExit(host: Host, exit: RankExit): void {
    void this.#options.output.finish(exit.rank);
    if (!exit.isService) this.#abandonShards(rankEnded(exit));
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
    this.monitor.noteReport(event);
    await this.#options.output.report(event).catch((thrown: unknown) => {
      error = "The driver failed to take this report.";
      this.#options.interrupt(thrown);
    });
    if (event.id !== undefined) void agent.send({ type: "reply", id: event.id, error });
  }

  #onHostError(error: unknown): void {
    this.hadHostError = true;
    this.#abandonShards({ reason: (error as Error).message });
    if (!isHostLoss(error) || !this.#options.replaceable) return this.#options.interrupt(error);
    this.#hostLoss ??= error;
    this.#stopRanks();
  }
}
