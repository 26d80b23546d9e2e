import { unpackFile } from "../../payload/index.js";
import type { AgentEvent, ProcessSpec } from "../../protocol/messages.js";
import { isLoopback } from "../../support/system/addresses.js";
import type { Host } from "../clusters/cluster.js";
import { expectEvent } from "./agent-events.js";
import type { HostFiles } from "./files/host-files.js";
import type { JobFiles } from "./files/job-files.js";
import { LinkedFiles } from "./files/linked.js";
import { localFiles } from "./files/local.js";
import type { ReadyHost } from "./placement.js";
import type { JobPlan } from "./plan.js";

/** What the driver asks of one of a job's hosts, before and after each attempt. */
export class JobHost {
  readonly #host: Host;
  readonly #nodeRank: number;
  readonly #plan: JobPlan;
  readonly #files: HostFiles;
  readonly #notify: (message: string) => void;
  /** Whether the files that idle ranks started with are gone. */
  #hasNewFiles = false;

  constructor(host: Host, nodeRank: number, job: JobFiles) {
    this.#notify = job.notify;
    this.#files = host.remote ? new LinkedFiles(host, host.remote, job) : localFiles(host, job);
    this.#host = { ...host, agent: this.#files.agent };
    this.#nodeRank = nodeRank;
    this.#plan = job.plan;
  }

  /** Once for each host: gives its agent the job's settings and files. */
  async configure(): Promise<ReadyHost> {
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
    return { ...this.#host, info: await this.#files.deliver(info) };
  }

  /** Before each attempt: has the agent hold ports for it. */
  async prepare(): Promise<Extract<AgentEvent, { type: "prepared" }>> {
    const { agent, numProcesses, address } = this.#host;
    await agent.send({
      type: "prepare",
      port: this.#nodeRank === 0 ? (this.#plan.masterPort ?? 0) : undefined,
      numRankPorts: this.#plan.framework.needsPorts ? numProcesses : 0,
      outward: !isLoopback(address),
    });
    const prepared = await expectEvent(this.#host, "prepared", this.#notify);
    return { ...prepared, hasIdleRanks: prepared.hasIdleRanks && !this.#hasNewFiles };
  }

  /** The values of its ranks, after an attempt that succeeded. */
  async readResults(processes: ProcessSpec[]): Promise<unknown[]> {
    const { target } = this.#plan;
    if (target.kind !== "call") return processes.map(() => undefined);
    const values = [];
    for (const { resultFile } of processes) {
      const file = resultFile && (await this.#files.fetch(resultFile));
      values.push(file && (await unpackFile(file, { projectRoot: target.projectRoot })).result);
    }
    return values;
  }

  /** Before the host is released, however the job ended. */
  collectFiles(): Promise<void> {
    return this.#files.collect(this.#nodeRank);
  }

  /** In place of releasing the host: leaves its agent ready for another job. */
  async endJob(keep = this.#files.reusable): Promise<void> {
    await this.#host.agent.send({ type: "end-job", keep });
    await expectEvent(this.#host, "job-ended", this.#notify);
  }
}
