import { setMaxListeners } from "node:events";
import type { Allocation, Host } from "../clusters/cluster.js";
import { unlessAborted } from "../../support/system/abort.js";
import { isLoopback } from "../../support/system/addresses.js";
import type { AgentCommand, AgentEvent, ProcessSpec } from "../../protocol/messages.js";
import { decodeMetrics } from "../../protocol/metrics.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import { expectEvent, nextEvent } from "./agent-events.js";
import { blame, type HostedExit, isBystander, withEarlierFailure } from "./blame.js";
import type { JobEvents } from "./events.js";
import { Pacer } from "./pacer.js";
import { placeRanks, type Ports, type ReadyHost } from "./placement.js";
import type { JobPlan } from "./plan.js";
import { Printer } from "./printer.js";
import { Shipment } from "./shipment.js";
import { TrainingError } from "./training-error.js";

export type Emit = <Name extends keyof JobEvents>(name: Name, event: JobEvents[Name][0]) => void;

/** After a bystander's failure, how long the rank that caused it gets to exit with a code of its own. */
const CAUSE_WAIT_MS = 3000;
/** Past the shutdown timeout, how long an interrupted job waits for an agent that does not answer. */
const AGENT_WAIT_MS = 15_000;

const isLoss = (error: unknown): error is TrainingError =>
  error instanceof TrainingError && error.reason === "host-lost";

/** Takes a job through its attempts, on any cluster. */
export class Supervisor {
  readonly #plan: JobPlan;
  readonly #emit: Emit;
  readonly #shipment: Shipment;
  readonly #printer = new Printer();
  readonly #pacer = new Pacer();
  readonly #interruption = new AbortController();
  #restartCount = 0;
  #restartCause?: TrainingError;
  #running: Host[] = [];
  #giveUpTimer?: NodeJS.Timeout;

  constructor(plan: JobPlan, emit: Emit) {
    this.#plan = plan;
    this.#emit = emit;
    this.#shipment = new Shipment(plan);
    setMaxListeners(0, this.#interruption.signal);
  }

  /** Resolves to the ranks' values. Either way, it settles only when nothing of the job is left. */
  async run(): Promise<unknown[]> {
    try {
      for (;;) {
        const allocated = await this.#allocate();
        const allocation = { ...allocated, hosts: allocated.hosts.map((host) => this.#shipment.serve(host)) };
        try {
          const values = await this.#runOn(allocation);
          if (values) return values;
        } catch (error) {
          if (!isLoss(error) || !allocation.replaceable) throw error;
          this.#restartAfter(error);
        } finally {
          await this.#shipment.collectFiles(allocation.hosts);
          await allocation.release();
        }
      }
    } finally {
      this.#printer.finish();
      await this.#shipment.dispose();
    }
  }

  /** Ends the job for good. `run` rejects with the first such error. */
  interrupt(error: unknown, signal: NodeJS.Signals = "SIGTERM"): void {
    this.#interruption.abort(error);
    this.tellAgents({ type: "stop", signal });
    if (this.#running.length === 0) return;
    this.#giveUpTimer ??= setTimeout(
      () => this.#running.forEach(({ agent }) => agent.close()),
      Math.min(this.#plan.host.shutdownTimeoutMs + AGENT_WAIT_MS, MAX_DURATION_MS),
    );
  }

  /** Reaches the agents only while ranks are running. */
  tellAgents(command: AgentCommand): void {
    for (const { agent } of this.#running) void agent.send(command);
  }

  /** A cluster that cannot start the job fails it. On a restart, that must not hide why there was one. */
  async #allocate(): Promise<Allocation> {
    const { signal } = this.#interruption;
    signal.throwIfAborted();
    try {
      return await this.#plan.cluster.allocate(signal, (message) => this.#notify(message));
    } catch (error) {
      const isMisuse = error instanceof TypeError || error instanceof RangeError;
      if (signal.aborted || isMisuse) throw error;
      const { message } = error as Error;
      if (!this.#restartCause) throw new TrainingError("failed", message);
      const { reason, failures, message: earlier } = this.#restartCause;
      throw new TrainingError(reason, `${earlier}\nIt could not restart: ${message}`, { failures });
    }
  }

  #askAll<Answer>(hosts: Host[], ask: (host: Host, index: number) => Promise<Answer>): Promise<Answer[]> {
    return unlessAborted(Promise.all(hosts.map(ask)), this.#interruption.signal);
  }

  /** Resolves to the ranks' values, or to nothing if the next attempt needs new hosts. */
  async #runOn(allocation: Allocation): Promise<unknown[] | undefined> {
    const hosts = await this.#askAll(allocation.hosts, (host) => this.#configure(host));
    do {
      const { ports, hasCheckpoint } = await this.#prepare(hosts);
      const specs = placeRanks(this.#plan, hosts, this.#restartCount, ports);
      this.#emit("start", { restartCount: this.#restartCount });
      const error = await this.#attempt(allocation, specs, {
        attempt: this.#restartCount,
        resumes: hasCheckpoint,
      });
      if (!error)
        return (
          await this.#askAll(hosts, (host, index) => this.#shipment.collect(host, specs[index]!))
        ).flat();
      this.#restartAfter(error);
    } while (!allocation.singleUse);
    return undefined;
  }

  /** Throws the error if no restart is left. */
  #restartAfter(error: TrainingError): void {
    if (this.#restartCount >= this.#plan.maxRestarts) throw error;
    this.#restartCause = error;
    this.#emit("restart", { restartCount: ++this.#restartCount, error });
  }

  #notify(message: string): void {
    if (this.#plan.prefix)
      void this.#printer.print(
        "stderr",
        "torch-distributor: ",
        `${Buffer.from(message).toString("latin1")}\n`,
      );
    try {
      this.#emit("notice", { message });
    } catch (error) {
      this.interrupt(error);
    }
  }

  async #configure(host: Host): Promise<ReadyHost> {
    const { useGpu, onReport } = this.#plan;
    const wishes = { findGpus: useGpu !== false, confirmReports: onReport !== undefined };
    await host.agent.send({
      type: "configure",
      settings: { ...this.#shipment.settingsFor(host), ...wishes },
    });
    return { ...host, info: await this.#shipment.deliver(host, (await expectEvent(host, "ready")).host) };
  }

  /** Resolves to the ports that are held for the attempt, and whether the first host has a checkpoint for it. */
  async #prepare(hosts: Host[]): Promise<{ ports: Ports; hasCheckpoint: boolean }> {
    const answers = await this.#askAll(hosts, async (host, index) => {
      await host.agent.send({
        type: "prepare",
        port: index === 0 ? (this.#plan.masterPort ?? 0) : undefined,
        numRankPorts: this.#plan.framework.needsPorts ? host.numProcesses : 0,
        outward: !isLoopback(host.address),
      });
      return expectEvent(host, "prepared");
    });
    const { port, hasCheckpoint } = answers[0]!;
    return { ports: { master: port!, ranks: answers.flatMap(({ rankPorts }) => rankPorts) }, hasCheckpoint };
  }

  /** Resolves to the ranks' failure, if any, and rejects with what no restart on these hosts could mend. */
  async #attempt(
    { hosts, replaceable }: Allocation,
    specs: ProcessSpec[][],
    start: { attempt: number; resumes: boolean },
  ): Promise<TrainingError | undefined> {
    const { signal } = this.#interruption;
    signal.throwIfAborted();
    const exits: HostedExit[] = [];
    const stopAll = () => this.tellAgents({ type: "stop", signal: "SIGTERM" });
    let causeTimer: NodeJS.Timeout | undefined;
    const awaited = new Set(specs.flat().flatMap(({ rank, isService }) => (isService ? [] : rank)));

    const follow = async (host: Host, processes: ProcessSpec[]) => {
      void host.agent.send({ type: "start", ...start, processes });
      for (let event = await nextEvent(host); event.type !== "finished"; event = await nextEvent(host)) {
        if (event.type !== "exit") {
          await this.#handle(host, event, processes);
          continue;
        }
        // The work is done, so it does not matter how a service ends.
        if (awaited.size === 0) continue;
        exits.push({ ...event.exit, host: host.name });
        if (event.exit.succeeded) {
          awaited.delete(event.exit.rank);
          if (awaited.size === 0) stopAll();
        } else if (isBystander(event.exit)) causeTimer ??= setTimeout(stopAll, CAUSE_WAIT_MS);
        else stopAll();
      }
    };

    let loss: TrainingError | undefined;
    const fail = (error: unknown) => {
      if (!isLoss(error) || !replaceable) return this.interrupt(error);
      loss ??= error;
      stopAll();
    };

    this.#running = hosts;
    await Promise.all(hosts.map((host, index) => follow(host, specs[index]!).catch(fail)));
    this.#running = [];
    clearTimeout(causeTimer);
    clearTimeout(this.#giveUpTimer);
    if (signal.aborted) throw withEarlierFailure(signal.reason, exits, hosts.length);
    if (loss) throw withEarlierFailure(loss, exits, hosts.length);
    return exits.every((exit) => exit.succeeded) ? undefined : blame(exits, hosts.length);
  }

  async #handle({ agent }: Host, event: AgentEvent, processes: ProcessSpec[]): Promise<void> {
    let error: string | undefined;
    await this.#publish(event, processes).catch((thrown: unknown) => {
      error = "The driver failed to take this report.";
      this.interrupt(thrown);
    });
    if (event.type === "report" && event.id !== undefined)
      void agent.send({ type: "reply", id: event.id, error });
  }

  async #publish(event: AgentEvent, processes: ProcessSpec[]): Promise<void> {
    if (event.type === "report") {
      while (this.#pacer.isDue) await this.#pacer.rest();
      const { rank, metrics, checkpoint } = event;
      const report = { rank, metrics: decodeMetrics(metrics), ...(checkpoint && { checkpoint }) };
      this.#emit("report", report);
      await this.#plan.onReport?.(report);
    } else if (event.type === "output") {
      const { rank, stream, text } = event;
      const prefix = this.#plan.prefix?.({ rank, stream, localRank: rank - processes[0]!.rank });
      const printed = prefix === undefined ? undefined : this.#printer.print(stream, prefix, text);
      const lines = Buffer.from(text.slice(0, -1), "latin1").toString();
      for (const line of lines.replaceAll("\r", "\n").split("\n")) {
        while (this.#pacer.isDue) await this.#pacer.rest();
        this.#emit("log", { rank, stream, line });
      }
      if (printed) await unlessAborted(printed, this.#interruption.signal).catch(() => {});
    }
  }
}
