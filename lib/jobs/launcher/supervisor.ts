import { setMaxListeners } from "node:events";
import { DEFAULT_HOST_TIMEOUT_MS, type StopSignals } from "../../protocol/messages.js";
import { unlessAborted } from "../../support/system/abort.js";
import { newAttemptId } from "../checkpoints/store.js";
import type { Allocation, Host, LostHost, Membership, Outcome } from "../clusters/cluster.js";
import { Attempt } from "./attempt.js";
import type { Emit } from "./events.js";
import { JobFiles } from "./files/job-files.js";
import type { PooledAllocation } from "./host-pool.js";
import { JobHost } from "./job-host.js";
import { toOutcome } from "./outcome.js";
import { JobOutput } from "./output.js";
import { placeRanks } from "./placement.js";
import type { JobPlan } from "./plan.js";
import { explainedBy, isHostLoss, RestartPolicy } from "./restarts.js";
import type { RankStatus } from "./status/status.js";
import { lostHosts, TrainingError } from "./training-error.js";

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
  /** Those of the current allocation that have taken part. */
  readonly #hosts = new Map<Host, JobHost>();
  /** More than the restarts, if an elastic job's hosts have changed. */
  #numAttempts = 0;
  /** Set while ranks are running. */
  #attempt?: Attempt;
  /** Whether the current hosts' agents have answered all that they were asked, so that another job can have them. */
  #agentsAreIdle = false;
  /** Whether an attempt has begun on the current hosts. */
  #hasStarted = false;

  constructor(plan: JobPlan, emit: Emit) {
    this.#plan = plan;
    this.#emit = emit;
    this.#files = new JobFiles(plan, this.notify);
    this.#output = new JobOutput(plan, emit, this.#interruption.signal);
    this.#restarts = new RestartPolicy(plan.maxRestarts, plan.host.hostTimeoutMs ?? DEFAULT_HOST_TIMEOUT_MS);
    setMaxListeners(0, this.#interruption.signal);
  }

  /** Resolves to the ranks' values. Either way, it settles only when nothing of the job is left. */
  async run(): Promise<unknown[]> {
    try {
      for (;;) {
        const values = await this.#runOnAllocation(await this.#allocate());
        if (values) return values;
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

  async rankStatuses(): Promise<RankStatus[]> {
    return this.#attempt?.monitor.statuses() ?? [];
  }

  #allocate(): Promise<Allocation> {
    const { signal } = this.#interruption;
    const { cluster, pool } = this.#plan;
    signal.throwIfAborted();
    this.#agentsAreIdle = this.#hasStarted = false;
    const take = (avoid: LostHost[]) => {
      const allocate = (until: AbortSignal) => cluster.allocate(until, this.notify, avoid);
      return pool?.take(allocate, signal) ?? allocate(signal);
    };
    return this.#restarts.allocate(take, signal, this.notify);
  }

  /** Resolves to the ranks' values, or to nothing if the next attempt needs a new allocation. */
  async #runOnAllocation(allocation: Allocation): Promise<unknown[] | undefined> {
    let error: unknown;
    let outcome: Outcome = {};
    try {
      return await this.#runAttempts(allocation);
    } catch (thrown) {
      error = thrown;
      outcome = toOutcome(error, allocation.hosts[0]!);
      if (isHostLoss(error)) this.#agentsAreIdle = false;
    } finally {
      await this.#giveUp(allocation, outcome);
    }
    // A host that was lost while it was idle is no failure of this job.
    if (isHostLoss(error) && isPooled(allocation) && allocation.isReused && !this.#hasStarted)
      return undefined;
    if (!(error instanceof TrainingError) || this.#interruption.signal.aborted) throw error;
    const verdict = allocation.verdict?.();
    const explained = verdict ? explainedBy(verdict, error) : error;
    if (!allocation.replaceable || (verdict ? verdict.isFinal : !isHostLoss(error))) throw explained;
    this.#restartAfter(explained);
    return undefined;
  }

  /** Gives hosts back to their pool if they are fit for another job, and otherwise releases them. */
  async #giveUp(allocation: Allocation, outcome: Outcome): Promise<void> {
    const hosts = [...this.#hosts.values()];
    this.#hosts.clear();
    await Promise.all(hosts.map((host, nodeRank) => host.collectFiles(nodeRank)));
    if (!isPooled(allocation) || allocation.singleUse || !this.#agentsAreIdle)
      return allocation.release(outcome);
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

  async #runAttempts(allocation: Allocation): Promise<unknown[] | undefined> {
    const { membership } = allocation;
    do {
      const hosts = membership ? await this.#nextMembers(membership) : allocation.hosts;
      try {
        const values = await this.#runAttempt(hosts, allocation);
        if (values) return values;
      } catch (error) {
        if (!membership || !isHostLoss(error) || this.#interruption.signal.aborted) throw error;
        if (membership.isCancelled || !lostHosts.get(error)?.remote) throw error;
        if (!membership.isElastic) this.#restartAfter(error, membership);
        else this.#goOnAfter(error, membership);
      }
    } while (!allocation.singleUse);
    return undefined;
  }

  async #nextMembers(membership: Membership): Promise<Host[]> {
    const { signal } = this.#interruption;
    const hosts = await membership.next(signal).catch((error: Error) => {
      throw signal.aborted ? error : this.#restarts.lackOfHosts(error);
    });
    for (const host of this.#hosts.keys()) if (!hosts.includes(host)) this.#hosts.delete(host);
    return hosts;
  }

  /** Resolves to the ranks' values, or to nothing if there is to be another attempt. */
  async #runAttempt(members: Host[], allocation: Allocation): Promise<unknown[] | undefined> {
    const { membership, replaceable = membership !== undefined } = allocation;
    const hosts = members.map((host) => this.#hosts.get(host) ?? this.#takeIn(host));
    const modulesChanged = isPooled(allocation) && !this.#hasStarted && allocation.modules.update(this.#plan);
    const ready = await this.#askAgents(
      hosts.map((host) => host.configure()),
      membership,
    );
    const attemptId = newAttemptId();
    const prepared = await this.#askAgents(
      hosts.map((host, index) => host.prepare(attemptId, index === 0)),
      membership,
    );
    const ports = { master: prepared[0]!.port!, ranks: prepared.flatMap(({ rankPorts }) => rankPorts) };
    const restartCount = this.#restarts.count;
    const assignment = { attempt: this.#numAttempts++, restartCount, members: ready, ports };
    const processes = placeRanks(this.#plan, assignment, this.notify);
    // All ranks or none, so that what their modules hold is the same on each.
    const reuse = restartCount === 0 && !modulesChanged && prepared.every(({ hasIdleRanks }) => hasIdleRanks);
    this.#hasStarted = true;
    this.#emit("start", { restartCount });

    const attempt = new Attempt({
      assignment,
      processes,
      replaceable,
      shutdownTimeoutMs: this.#plan.host.shutdownTimeoutMs,
      logFolder: this.#plan.host.logFolder,
      output: this.#output,
      interruption: this.#interruption.signal,
      interrupt: (error) => this.interrupt(error),
      notify: this.notify,
    });
    this.#attempt = attempt;
    const running = attempt.run(reuse);
    using _ = membership?.onArrival((name) => {
      if (attempt.makeRoom())
        this.#tellAll(`${name} has come. The ranks start again, to take it in.`, membership);
    });
    const ending = await running.finally(() => {
      this.#attempt = undefined;
      this.#agentsAreIdle = !attempt.hadHostError;
    });
    if (ending instanceof TrainingError) this.#restartAfter(ending, membership);
    if (ending !== "succeeded") return undefined;
    const results = hosts.map((host, index) => host.readResults(processes[index]!));
    return (await unlessAborted(Promise.all(results), this.#interruption.signal)).flat();
  }

  #takeIn(host: Host): JobHost {
    if (host.remote) this.#output.followSilence(host.name, host.remote.link.session, this.notify);
    this.#hosts.set(host, new JobHost(host, this.#files));
    return this.#hosts.get(host)!;
  }

  /** Where hosts stay after another's loss, each must have answered, or its answer would be taken for a later one. */
  async #askAgents<Value>(answers: Promise<Value>[], membership?: Membership): Promise<Value[]> {
    const { signal } = this.#interruption;
    this.#agentsAreIdle = false;
    if (membership) await unlessAborted(Promise.allSettled(answers), signal);
    const values = await unlessAborted(Promise.all(answers), signal);
    this.#agentsAreIdle = true;
    return values;
  }

  /** Throws the error if no restart is left. */
  #restartAfter(error: TrainingError, membership?: Membership): void {
    const restart = this.#restarts.restartAfter(error);
    this.#emit("restart", restart);
    this.#tellAll(
      `restart ${restart.restartCount} of ${this.#plan.maxRestarts}. ${error.message}`,
      membership,
    );
  }

  #goOnAfter(loss: TrainingError, membership: Membership): void {
    this.#restarts.noteFailure(loss);
    this.#tellAll(`${loss.message} The ranks start again without it.`, membership);
  }

  #tellAll(message: string, membership?: Membership): void {
    this.notify(message);
    membership?.announce(message);
  }

  /** Callers do not expect this to throw, so a listener's error interrupts the job. */
  readonly notify = (message: string): void => {
    try {
      this.#output.notice(message);
    } catch (error) {
      this.interrupt(error);
    }
  };
}
