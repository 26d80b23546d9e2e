import { realpathSync } from "node:fs";
import { basename, join } from "node:path";
import type { AgentChannel, AgentEvent, HostInfo } from "../../../protocol/messages.js";
import type { Host } from "../../clusters/cluster.js";
import type { RemoteHost } from "../../hosts/driver/remote-host.js";
import { LINKED_PACKAGES } from "../../hosts/host/packages.js";
import { contentEntry, type FileEntry } from "../../link/transfer/index.js";
import { hostLost } from "../agent-events.js";
import type { JobPlan } from "../plan.js";
import { TrainingError } from "../training-error.js";
import { serveCheckpoints } from "./checkpoint-server.js";
import type { HostFiles } from "./host-files.js";
import type { JobFiles } from "./job-files.js";
import type { Download } from "./outputs.js";
import { LOGS_FOLDER, MIRROR_FOLDER } from "./paths.js";
import { SentProject } from "./sent-project.js";

/** For hosts that are kept from one job to the next. */
const sentProjects = new WeakMap<RemoteHost, SentProject>();

/** For a host whose workspace the driver reaches only over a link. The driver owns the storage of its checkpoints. */
export class LinkedFiles implements HostFiles {
  readonly agent: AgentChannel;
  readonly reusable = [MIRROR_FOLDER, LINKED_PACKAGES];
  readonly #host: Host;
  readonly #remote: RemoteHost;
  readonly #job: JobFiles;
  /** The folders there that ranks have reported as checkpoints. */
  readonly #checkpoints = new Set<string>();
  #isDelivered = false;
  #hasCopy = false;
  #outputs?: Promise<Download | Error>;

  constructor(host: Host, remote: RemoteHost, job: JobFiles) {
    this.#host = host;
    this.#remote = remote;
    this.#job = job;
    const agent = serveCheckpoints(host.agent, remote, job);
    this.agent = {
      send: (command) => agent.send(command),
      close: () => agent.close(),
      receive: () => this.#receive(agent),
    };
  }

  get settings(): JobPlan["host"] {
    const { host: settings, staging } = this.#job.plan;
    const isMirrored = !this.#host.sharesFiles && !staging;
    return {
      ...settings,
      cwd: isMirrored ? join(MIRROR_FOLDER, realpathSync(settings.cwd)) : settings.cwd,
      logFolder: settings.logFolder && LOGS_FOLDER,
      sendsLogs: true,
      sharesStorage: true,
      awaitsCollection: isMirrored,
    };
  }

  async isOutdated(): Promise<boolean> {
    const sent = sentProjects.get(this.#remote);
    // `deliver` says why a project cannot be listed.
    if (
      !sent ||
      (await this.#job.listProject().then(
        (project) => sent.covers(project),
        () => false,
      ))
    )
      return false;
    return sentProjects.delete(this.#remote);
  }

  async deliver(info: HostInfo): Promise<HostInfo> {
    const { staging, pool, host: settings } = this.#job.plan;
    const { sharesFiles } = this.#host;
    const generated = Array.from(this.#job.generated, ([path, content]) => contentEntry(path, content));
    try {
      if (staging) return await staging.stageIn(this.#remote, info.workspace).then(() => info);
      const needsProject = !sharesFiles && !sentProjects.has(this.#remote);
      const project = needsProject ? await this.#job.listProject() : [];
      if (needsProject && pool) sentProjects.set(this.#remote, new SentProject(project));
      const logs: FileEntry[] = settings.logFolder ? [{ type: "folder", path: LOGS_FOLDER }] : [];
      await this.#remote.put([...generated, ...project, ...logs]);
      this.#isDelivered = true;
      if (sharesFiles) return info;
      if (needsProject) await this.#remote.linkPackages(settings.cwd);
      await this.#remote.watch(MIRROR_FOLDER);
      this.#hasCopy = true;
      return { ...info, mirror: join(info.workspace, MIRROR_FOLDER) };
    } catch (error) {
      throw this.#transferFailure(error as Error);
    }
  }

  beginAttempt(id: string): Promise<void> {
    return this.#job.beginAttempt(id);
  }

  async fetch(file: string): Promise<string> {
    const [name, folder] = [basename(file), this.#job.temporaryPath("results")];
    await this.#remote.get(name, folder).catch((error: Error) => {
      throw this.#transferFailure(error);
    });
    return join(folder, name);
  }

  async collect(nodeRank: number): Promise<void> {
    const { staging, host: settings } = this.#job.plan;
    if (this.#hasCopy) await this.#job.outputs.add(this.#host.name, nodeRank, this.#downloadOutputs());
    await staging?.stageOut(this.#remote).catch(() => {});
    if (!settings.logFolder || !this.#isDelivered) return;
    const problems = await this.#remote.get(LOGS_FOLDER, join(settings.logFolder, `node_${nodeRank}`)).then(
      ({ skipped }) => skipped,
      (error: Error) => [(this.#remote.loss ?? error).message],
    );
    if (problems.length > 0)
      this.#job.notify(`Not all log files of ${this.#host.name} came back: ${problems.join("; ")}.`);
  }

  /** A host that is shutting down does not last until `collect`, so it asks us to fetch its outputs now. */
  async #receive(agent: AgentChannel): Promise<AgentEvent> {
    for (;;) {
      const event = await agent.receive();
      if (event.type === "report" && event.folder) this.#checkpoints.add(event.folder);
      if (event.type !== "collect") return event;
      void this.#downloadOutputs().then(() => agent.send({ type: "reply", id: event.id }));
    }
  }

  #downloadOutputs(): Promise<Download | Error> {
    return (this.#outputs ??= this.#job.outputs
      .download(this.#remote, [...this.#checkpoints])
      .catch((error: Error) => this.#remote.loss ?? error));
  }

  #transferFailure({ message }: Error): Error {
    if (this.#remote.loss) return hostLost(this.#host, this.#remote.loss);
    return new TrainingError("failed", `Files could not be exchanged with ${this.#host.name}: ${message}.`);
  }
}
