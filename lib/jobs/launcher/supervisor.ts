import { setMaxListeners } from "node:events";
import type { StopSignals } from "../../protocol/messages.js";
import { unlessAborted } from "../../support/system/abort.js";
import type { Allocation } from "../clusters/cluster.js";
import { Attempt } from "./attempt.js";
import type { Emit } from "./events.js";
import { JobFiles } from "./files/job-files.js";
import type { PooledAllocation } from "./host-pool.js";
import { JobHost } from "./job-host.js";
import { JobOutput } from "./output.js";
import { placeRanks } from "./placement.js";
import type { JobPlan } from "./plan.js";
import { isHostLoss, RestartPolicy } from "./restarts.js";
import type { TrainingError } from "./training-error.js";

/** Hosts that take longer than this to get ready for another job are released. */
const END_JOB_TIMEOUT_MS = 20_000;

const isPooled = (allocation: Allocation): allocation is PooledAllocation => "isReused" in allocation;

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
  /** Whether the current hosts' agents have answered all that they were asked, so that another job can have them. */
  #agentsAreIdle = false;
  /** Whether an attempt has begun on the current hosts. */
  #hasStarted = false;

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
    using _ = this.#plan.pool?.hold();
    try {
      for (;;) {
        const allocation = await this.#allocate();
        const hosts = allocation.hosts.map((host, nodeRank) => new JobHost(host, nodeRank, this.#files));
        try {
          const values = await this.#runOn(hosts, allocation);
          if (values) return values;
        } catch (error) {
          if (isHostLoss(error)) this.#agentsAreIdle = false;
          // A host that was lost while it was idle is no failure of this job.
          if (isHostLoss(error) && isPooled(allocation) && allocation.isReused && !this.#hasStarted) continue;
          if (!isHostLoss(error) || !allocation.replaceable) throw error;
          this.#restartAfter(error);
        } finally {
          await Promise.all(hosts.map((host) => host.collectFiles()));
          await this.#giveUp(hosts, allocation);
        }
      }
    } finally {
      await this.#output.finish();
      await this.#files.close();
    }
  }

  /** Ends the job for good. `run` rejects with the first such error. */
  interrupt(error: unknown, signals?: StopSignals): void {
    this.#interruption.abort(error);
    this.#attempt?.abort(signals);
  }

  /** Does nothing between attempts. */
  sendSignal(signal: NodeJS.Signals): void {
    this.#attempt?.sendSignal(signal);
  }

  async #allocate(): Promise<Allocation> {
    const { signal } = this.#interruption;
    const { cluster, pool } = this.#plan;
    signal.throwIfAborted();
    this.#agentsAreIdle = this.#hasStarted = false;
    try {
      return await (pool?.take(cluster, signal, this.#notify) ?? cluster.allocate(signal, this.#notify));
    } catch (error) {
      const isMisuse = error instanceof TypeError || error instanceof RangeError;
      throw signal.aborted || isMisuse ? error : this.#restarts.allocationFailure(error as Error);
    }
  }

  /** Gives hosts back to their pool if they are fit for another job, and otherwise releases them. */
  async #giveUp(hosts: JobHost[], allocation: Allocation): Promise<void> {
    if (!isPooled(allocation) || allocation.singleUse || !this.#agentsAreIdle) return allocation.release();
    try {
      await unlessAborted(
        Promise.all(hosts.map((host) => host.endJob())),
        AbortSignal.timeout(END_JOB_TIMEOUT_MS),
      );
    } catch {
      return allocation.release();
    }
    await this.#plan.pool!.giveBack(allocation);
  }

  /** Resolves to the ranks' values, or to nothing if the next attempt needs new hosts. */
  async #runOn(hosts: JobHost[], allocation: Allocation): Promise<unknown[] | undefined> {
    const { replaceable = false, singleUse } = allocation;
    const modulesChanged = isPooled(allocation) && allocation.modules.update(this.#plan);
    const ready = await this.#askAgents(hosts.map((host) => host.configure()));
    do {
      const restartCount = this.#restarts.count;
      const prepared = await this.#askAgents(hosts.map((host) => host.prepare()));
      const { port, hasCheckpoint } = prepared[0]!;
      const ports = { master: port!, ranks: prepared.flatMap(({ rankPorts }) => rankPorts) };
      const processes = placeRanks(this.#plan, ready, restartCount, ports);
      // All ranks or none, so that what their modules hold is the same on each.
      const reuse =
        restartCount === 0 && !modulesChanged && prepared.every(({ hasIdleRanks }) => hasIdleRanks);
      this.#hasStarted = true;
      this.#emit("start", { restartCount });

      const attempt = new Attempt({
        hosts: ready,
        processes,
        replaceable,
        shutdownTimeoutMs: this.#plan.host.shutdownTimeoutMs,
        output: this.#output,
        interruption: this.#interruption.signal,
        interrupt: (error) => this.interrupt(error),
        notify: this.#notify,
      });
      this.#attempt = attempt;
      const failure = await attempt
        .run({ attempt: restartCount, resumes: hasCheckpoint, reuse })
        .finally(() => {
          this.#attempt = undefined;
          this.#agentsAreIdle = !attempt.hadHostError;
        });
      if (!failure) {
        const results = hosts.map((host, index) => host.readResults(processes[index]!));
        return (await this.#unlessInterrupted(results)).flat();
      }
      this.#restartAfter(failure);
    } while (!singleUse);
    return undefined;
  }

  async #askAgents<Value>(answers: Promise<Value>[]): Promise<Value[]> {
    this.#agentsAreIdle = false;
    const values = await this.#unlessInterrupted(answers);
    this.#agentsAreIdle = true;
    return values;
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
