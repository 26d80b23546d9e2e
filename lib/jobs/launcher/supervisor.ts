import { setMaxListeners } from "node:events";
import { unlessAborted } from "../../support/system/abort.js";
import type { Allocation } from "../clusters/cluster.js";
import { Attempt } from "./attempt.js";
import type { Emit } from "./events.js";
import { JobFiles } from "./files/job-files.js";
import { JobHost } from "./job-host.js";
import { JobOutput } from "./output.js";
import { placeRanks } from "./placement.js";
import type { JobPlan } from "./plan.js";
import { isHostLoss, RestartPolicy } from "./restarts.js";
import type { TrainingError } from "./training-error.js";

/** Takes a job through its attempts, on any cluster: gets hosts, runs the ranks, and starts again after a failure. */
export class Supervisor {
  readonly #plan: JobPlan;
  readonly #emit: Emit;
  readonly #files: JobFiles;
  readonly #output: JobOutput;
  readonly #restarts: RestartPolicy;
  readonly #interruption = new AbortController();
  /** Set while ranks are running. */
  #attempt?: Attempt;

  constructor(plan: JobPlan, emit: Emit) {
    this.#plan = plan;
    this.#emit = emit;
    this.#files = new JobFiles(plan, this.#notify);
    this.#output = new JobOutput(plan, emit, this.#interruption.signal);
    this.#restarts = new RestartPolicy(plan.maxRestarts);
    setMaxListeners(0, this.#interruption.signal);
  }

  /** Resolves to the ranks' values. Either way, it settles only when nothing of the job is left. */
  async run(): Promise<unknown[]> {
    try {
      for (;;) {
        const allocation = await this.#allocate();
        const hosts = allocation.hosts.map((host, nodeRank) => new JobHost(host, nodeRank, this.#files));
        try {
          const values = await this.#runOn(hosts, allocation);
          if (values) return values;
        } catch (error) {
          if (!isHostLoss(error) || !allocation.replaceable) throw error;
          this.#restartAfter(error);
        } finally {
          await Promise.all(hosts.map((host) => host.collectFiles()));
          await allocation.release();
        }
      }
    } finally {
      this.#output.finish();
      await this.#files.close();
    }
  }

  /** Ends the job for good. `run` rejects with the first such error. */
  interrupt(error: unknown, signal: NodeJS.Signals = "SIGTERM"): void {
    this.#interruption.abort(error);
    this.#attempt?.abort(signal);
  }

  /** Does nothing between attempts. */
  sendSignal(signal: NodeJS.Signals): void {
    this.#attempt?.sendSignal(signal);
  }

  async #allocate(): Promise<Allocation> {
    const { signal } = this.#interruption;
    signal.throwIfAborted();
    try {
      return await this.#plan.cluster.allocate(signal, this.#notify);
    } catch (error) {
      const isMisuse = error instanceof TypeError || error instanceof RangeError;
      throw signal.aborted || isMisuse ? error : this.#restarts.allocationFailure(error as Error);
    }
  }

  /** Resolves to the ranks' values, or to nothing if the next attempt needs new hosts. */
  async #runOn(
    hosts: JobHost[],
    { replaceable = false, singleUse }: Allocation,
  ): Promise<unknown[] | undefined> {
    const ready = await this.#unlessInterrupted(hosts.map((host) => host.configure()));
    do {
      const restartCount = this.#restarts.count;
      const prepared = await this.#unlessInterrupted(hosts.map((host) => host.prepare()));
      const { port, hasCheckpoint } = prepared[0]!;
      const ports = { master: port!, ranks: prepared.flatMap(({ rankPorts }) => rankPorts) };
      const processes = placeRanks(this.#plan, ready, restartCount, ports);
      this.#emit("start", { restartCount });

      this.#attempt = new Attempt({
        hosts: ready,
        processes,
        replaceable,
        shutdownTimeoutMs: this.#plan.host.shutdownTimeoutMs,
        output: this.#output,
        interruption: this.#interruption.signal,
        interrupt: (error) => this.interrupt(error),
        notify: this.#notify,
      });
      const failure = await this.#attempt
        .run({ attempt: restartCount, resumes: hasCheckpoint })
        .finally(() => (this.#attempt = undefined));
      if (!failure) {
        const results = hosts.map((host, index) => host.readResults(processes[index]!));
        return (await this.#unlessInterrupted(results)).flat();
      }
      this.#restartAfter(failure);
    } while (!singleUse);
    return undefined;
  }

  #unlessInterrupted<Value>(promises: Promise<Value>[]): Promise<Value[]> {
    return unlessAborted(Promise.all(promises), this.#interruption.signal);
  }

  /** Throws the error if no restart is left. */
  #restartAfter(error: TrainingError): void {
    const restart = this.#restarts.restartAfter(error);
    this.#emit("restart", restart);
    this.#notify(`restart ${restart.restartCount} of ${this.#plan.maxRestarts}. ${error.message}`);
  }

  /** Callers do not expect this to throw, so a listener's error interrupts the job. */
  readonly #notify = (message: string): void => {
    try {
      this.#output.notice(message);
    } catch (error) {
      this.interrupt(error);
    }
  };
}
