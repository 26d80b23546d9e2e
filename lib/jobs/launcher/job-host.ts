import { unpackFile } from "../../payload/index.js";
import type { AgentEvent, HostInfo, ProcessSpec } from "../../protocol/messages.js";
import { copyLargeFileSync } from "../../support/records/atomic.js";
import { isLoopback } from "../../support/system/addresses.js";
import type { Host } from "../clusters/cluster.js";
import { expectEvent } from "./agent-events.js";
import type { HostFiles } from "./files/host-files.js";
import type { JobFiles } from "./files/job-files.js";
import { LinkedFiles } from "./files/linked.js";
import { localFiles } from "./files/local.js";
import { nodeFiles } from "./files/node.js";
import type { ReadyHost } from "./placement.js";
import type { JobPlan } from "./plan.js";

function filesOf(host: Host, job: JobFiles): HostFiles {
  if (!host.remote) return localFiles(host, job);
  return host.buildsCommands ? nodeFiles(host, host.remote, job) : new LinkedFiles(host, host.remote, job);
}

/** What the driver asks of one of a job's hosts, before and after each attempt. */
export class JobHost {
  readonly #original: Host;
  readonly #plan: JobPlan;
  readonly #files: HostFiles;
  readonly #notify: (message: string) => void;
  /** Whether the files that idle ranks started with are gone. */
  #hasNewFiles = false;
  #info?: HostInfo;

  constructor(host: Host, job: JobFiles) {
    this.#notify = job.notify;
    this.#files = filesOf(host, job);
    this.#original = host;
    this.#plan = job.plan;
  }

  /** Made anew for each use, since the address of an elastic job's first host depends on who has joined. */
  get #host(): Host {
    return { ...this.#original, agent: this.#files.agent };
  }

  /** Gives its agent the job's settings and files, the first time that it is called. */
  async configure(): Promise<ReadyHost> {
    return { ...this.#host, info: (this.#info ??= await this.#configure()) };
  }

  async #configure(): Promise<HostInfo> {
    const { useGpu, onReport } = this.#plan;
    this.#hasNewFiles = await this.#files.isOutdated();
    if (this.#hasNewFiles) await this.endJob([]);
    await this.#host.agent.send({
      type: "configure",
      settings: {
        ...this.#files.settings,
        findGpus: useGpu !== false,
        confirmReports: onReport !== undefined,
      },
    });
    const { host: info } = await expectEvent(this.#host, "ready", this.#notify);
    return this.#files.deliver(info);
  }

  /** Before each attempt: has the agent hold ports for it. */
  async prepare(attemptId: string, isFirst: boolean): Promise<Extract<AgentEvent, { type: "prepared" }>> {
    const { agent, numProcesses, address } = this.#host;
    if (isFirst) await this.#files.beginAttempt?.(attemptId);
    await agent.send({
      type: "prepare",
      attemptId,
      port: isFirst ? (this.#plan.masterPort ?? 0) : undefined,
      numRankPorts: this.#plan.framework.needsPorts ? numProcesses : 0,
      outward: !isLoopback(address),
    });
    const prepared = await expectEvent(this.#host, "prepared", this.#notify);
    return { ...prepared, hasIdleRanks: prepared.hasIdleRanks && !this.#hasNewFiles };
  }

  /** The values of its ranks, after an attempt that succeeded. */
  async readResults(processes: ProcessSpec[]): Promise<unknown[]> {
    const { target, resultPath } = this.#plan;
    if (target.kind !== "call") return processes.map(() => undefined);
    const values = [];
    for (const { resultFile } of processes) {
      const file = resultFile && (await this.#files.fetch(resultFile));
      if (file && resultPath) copyLargeFileSync(file, resultPath);
      else values.push(file && (await unpackFile(file, { projectRoot: target.projectRoot })).result);
    }
    return values;
  }

  /** Before the host is released, however the job ended. */
  collectFiles(nodeRank: number): Promise<void> {
    return this.#files.collect(nodeRank);
  }

  /** In place of releasing the host: leaves its agent ready for another job. */
  async endJob(keep = this.#files.reusable): Promise<void> {
    await this.#host.agent.send({ type: "end-job", keep });
    await expectEvent(this.#host, "job-ended", this.#notify);
  }
}
