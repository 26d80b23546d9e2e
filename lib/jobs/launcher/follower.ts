import type {
  AgentCommand,
  AgentEvent,
  DriverChannel,
  ProcessSpec,
  StopSignals,
} from "../../protocol/messages.js";
import { unlessAborted } from "../../support/system/abort.js";
import type { Outcome } from "../clusters/cluster.js";
import type { JoinNodeZero, NodeZero } from "../clusters/torchrun/join.js";
import { serveFiles } from "../hosts/host/files.js";
import { Refusal, Silence } from "../link/index.js";
import { hostLost, nextEvent } from "./agent-events.js";
import { resizeAlong, startCommand } from "./attempt.js";
import type { Emit } from "./events.js";
import { JobFiles } from "./files/job-files.js";
import { JobHost } from "./job-host.js";
import { fromPlainFailure } from "./outcome.js";
import { JobOutput } from "./output.js";
import { placeRanks, type ReadyHost } from "./placement.js";
import type { JobPlan } from "./plan.js";
import type { RankStatus } from "./status/status.js";
import { TrainingError } from "./training-error.js";

/** What node 0 may have our agent do. None of these carries anything to run. */
const PASSED_ON = new Set(["prepare", "stop", "signal", "status", "reply", "abandon-shards"]);

/**
 * Runs the ranks of a node other than node 0, which decides when they start and stop. This node builds their commands
 * from its own command line, and prints their output itself.
 */
export class Follower {
  readonly #plan: JobPlan;
  readonly #emit: Emit;
  readonly #joinNodeZero: JoinNodeZero;
  readonly #output: JobOutput;
  readonly #interruption = new AbortController();
  /** The checkpoint folders that our agent has asked node 0 to read or write. */
  readonly #offered = new Set<string>();
  readonly #unanswered = new Set<number>();
  #host?: ReadyHost;
  #nodeZero?: NodeZero;
  #supervisor?: DriverChannel;
  #running?: { processes: ProcessSpec[]; finished: Promise<void>; finish: () => void };

  constructor(plan: JobPlan, emit: Emit, join: JoinNodeZero) {
    this.#joinNodeZero = join;
    this.#plan = plan;
    this.#emit = emit;
    this.#output = new JobOutput(plan, emit, this.#interruption.signal);
  }

  async run(): Promise<unknown[]> {
    const { signal } = this.#interruption;
    const allocation = await this.#plan.cluster.allocate(signal, this.notify);
    try {
      const host = new JobHost(allocation.hosts[0]!, new JobFiles(this.#plan, this.notify));
      this.#host = await unlessAborted(host.configure(), signal);
      this.#relayEvents(this.#host).catch((error: unknown) => {
        this.#running?.finish();
        this.#interruption.abort(error);
      });
      let outcome: Outcome | undefined;
      for (let isReturn = false; !outcome; isReturn = true)
        outcome = await this.#follow(await this.#join(isReturn));
      if (outcome.failure) throw fromPlainFailure(outcome.failure);
      return [];
    } finally {
      await allocation.release();
      await this.#output.finish();
    }
  }

  interrupt(error: unknown, { signal, alternative }: StopSignals = { signal: "SIGTERM" }): void {
    if (signal === "SIGINT") void this.#nodeZero?.channel.send({ type: "cancel" });
    void this.#supervisor?.send({ type: "leaving" });
    void this.#host?.agent.send({ type: "stop", signal, alternative });
    this.#interruption.abort(error);
  }

  sendSignal(signal: NodeJS.Signals): void {
    void this.#host?.agent.send({ type: "signal", signal });
  }

  /** Only node 0 hears from the ranks. */
  async rankStatuses(): Promise<RankStatus[]> {
    return [];
  }

  #join(isReturn: boolean): Promise<NodeZero> {
    const { signal } = this.#interruption;
    return this.#joinNodeZero(signal, this.notify, isReturn).catch(({ message }: Error) => {
      throw signal.aborted ? signal.reason : new TrainingError(isReturn ? "host-lost" : "failed", message);
    });
  }

  /** Resolves to how the job ended, or to nothing if this node is to join again. No rank is running by then. */
  async #follow(nodeZero: NodeZero): Promise<Outcome | undefined> {
    const { link, name } = nodeZero;
    const { signal } = this.#interruption;
    this.#nodeZero = nodeZero;
    this.#output.followSilence(name, link.session);
    const stopUploads = serveFiles(link, this.#host!.info.workspace, { only: this.#offered });
    this.#relayCommands(nodeZero).catch(() => {});
    void link.ended.then(() => this.#failRequests());
    try {
      return await unlessAborted(this.#outcome(nodeZero), signal);
    } catch (cause) {
      signal.throwIfAborted();
      const error = hostLost({ name }, cause as Error);
      if (!nodeZero.takesReturns || !(cause instanceof Silence || cause instanceof Refusal)) throw error;
      this.notify(`${error.message} This node will try to join again.`);
      return undefined;
    } finally {
      // The link stays up meanwhile, for a rank may answer its signal with a last checkpoint.
      if (this.#running) await this.#host!.agent.send({ type: "stop", signal: "SIGTERM" });
      await this.#running?.finished;
      await stopUploads();
      await link.close(
        signal.aborted ? `its launcher stopped (${(signal.reason as Error).message})` : undefined,
      );
    }
  }

  async #outcome({ channel }: NodeZero): Promise<Outcome> {
    for (;;) {
      const message = await channel.receive();
      if (message.type === "outcome") return message;
      if (message.type === "notice") this.notify(message.message);
    }
  }

  async #relayCommands(nodeZero: NodeZero): Promise<never> {
    const { agent, info } = this.#host!;
    const supervisor = (await nodeZero.link.accept("agent")) as object as DriverChannel;
    this.#supervisor = supervisor;
    for (;;) {
      const command = await supervisor.receive();
      if (command.type === "reply") this.#unanswered.delete(command.id);
      if (command.type === "configure") void supervisor.send({ type: "ready", host: info });
      else if (command.type === "assign") this.#start(command, nodeZero);
      else if (PASSED_ON.has(command.type)) await agent.send(command);
    }
  }

  #start({ nodeRank, ...assignment }: Extract<AgentCommand, { type: "assign" }>, nodeZero: NodeZero): void {
    if (this.#interruption.signal.aborted || nodeZero.link.session.isClosed) return;
    const { agent, info, numProcesses } = this.#host!;
    const { address, networkInterface } = nodeZero;
    try {
      const members = assignment.members.map((member, index) => ({
        ...member,
        ...(index === 0 && { address }),
        ...(index === nodeRank && { info, numProcesses, networkInterface }),
      }));
      const processes = placeRanks(this.#plan, { ...assignment, members });
      this.#emit("start", { restartCount: assignment.restartCount });
      let finish!: () => void;
      const finished = new Promise<void>((resolve) => (finish = resolve));
      this.#running = { processes: processes[nodeRank]!, finished, finish };
      const resizing = resizeAlong(processes[nodeRank]!, (command) => void agent.send(command));
      void finished.then(() => resizing?.[Symbol.dispose]());
      void agent.send(startCommand(assignment.attempt, processes, nodeRank, false));
    } catch (error) {
      this.interrupt(error);
    }
  }

  async #relayEvents(host: ReadyHost): Promise<never> {
    for (;;) {
      const event = await nextEvent(host);
      if (event.type === "output") await this.#output.log(event, this.#running?.processes ?? []);
      else if (event.type === "draw") await this.#output.draw(event);
      else if (event.type === "report") await this.#output.report(event);
      else if (event.type === "notice") this.notify(event.message);
      else this.#passOn(event);
    }
  }

  #passOn(event: AgentEvent): void {
    if (event.type === "exit") void this.#output.finish(event.exit.rank);
    if (event.type === "finished") this.#running?.finish();
    if (event.type === "checkpoint") {
      const { id, request } = event;
      this.#unanswered.add(id);
      if (request.type === "add") this.#offered.add(request.folder);
      if (request.type === "open") this.#offered.add(request.into);
      if (this.#nodeZero!.link.session.isClosed) this.#failRequests();
    }
    // Node 0 is to learn that this node has left, and not that the ranks which we stopped have failed or succeeded.
    const isOwnStop =
      this.#interruption.signal.aborted && (event.type === "exit" || event.type === "finished");
    if (!isOwnStop) void this.#supervisor?.send(event);
  }

  /** A rank that stayed blocked in `report()` could not handle its SIGTERM. */
  #failRequests(): void {
    for (const id of this.#unanswered)
      void this.#host!.agent.send({ type: "reply", id, error: "node 0 is out of reach" });
    this.#unanswered.clear();
    void this.#host!.agent.send({ type: "abandon-shards", reason: "node 0 is out of reach" });
  }

  readonly notify = (message: string): void => this.#output.notice(message);
}
