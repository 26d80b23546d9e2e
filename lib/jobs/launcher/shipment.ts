import { mkdtempSync, realpathSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { serveCheckpoints } from "../checkpoints/server.js";
import { type CheckpointStore, openCheckpoints } from "../checkpoints/store.js";
import type { Host } from "../clusters/cluster.js";
import { unpackFile } from "../../payload/index.js";
import type { HostInfo, ProcessSpec } from "../../protocol/messages.js";
import { contentEntry, type FileEntry, listFiles } from "../link/transfer/index.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { hostLost } from "./agent-events.js";
import { FRAMEWORK_FOLDER, PAYLOAD_NAME } from "./host-paths.js";
import type { JobPlan } from "./plan.js";
import { listProjectFiles } from "./project-files.js";
import { TrainingError } from "./training-error.js";

/** Folders in a remote host's workspace. */
const MIRROR = "files";
const LOGS = "logs";

function transferFailure(host: Host, error: Error): Error {
  if (host.remote?.loss) return hostLost(host, host.remote.loss);
  return new TrainingError("failed", `Files could not be exchanged with ${host.name}: ${error.message}.`);
}

/** The files that are made for a job, by their paths in a workspace: its payload, and its framework wrapper's. */
function madeFiles({ target, framework, host }: JobPlan): Map<string, Uint8Array[]> {
  const files = Object.entries(framework.files?.(host.cwd) ?? {});
  if (!files.every(([name, text]) => /^\w[\w.-]*$/.test(name) && typeof text === "string"))
    throw invalidArgument(
      `the files from the framework wrapper "${framework.name}"`,
      "texts with plain names",
      files,
    );
  const made = new Map<string, Uint8Array[]>(
    files.map(([name, text]) => [join(FRAMEWORK_FOLDER, name), [Buffer.from(text)]]),
  );
  return target.kind === "call" ? made.set(PAYLOAD_NAME, target.payload.chunks) : made;
}

/** What a job's hosts get from the driver's disk, and what comes back: results, checkpoints and log files. */
export class Shipment {
  readonly #plan: JobPlan;
  readonly #madeFiles: Map<string, Uint8Array[]>;
  #projectFiles?: Promise<FileEntry[]>;
  #checkpoints?: CheckpointStore;
  #scratch?: string;

  constructor(plan: JobPlan) {
    this.#plan = plan;
    this.#madeFiles = madeFiles(plan);
  }

  /** Answers a remote host's requests about checkpoints, as its events are read. */
  serve(host: Host): Host {
    const { remote } = host;
    if (!remote) return host;
    const store = () =>
      (this.#checkpoints ??= openCheckpoints(this.#plan.host.storagePath, () =>
        this.#scratchPath("checkpoints"),
      ));
    const agent = serveCheckpoints(host.agent, store, {
      fromHost: (hostFolder, folder, signal) => remote.get(hostFolder, folder, { checkpoint: true, signal }),
      toHost: async (folder, into, signal) =>
        remote.put(await listFiles(folder), { checkpoint: true, into, signal }),
    });
    return { ...host, agent };
  }

  settingsFor({ remote, sharesFiles }: Host): JobPlan["host"] {
    const settings = this.#plan.host;
    if (!remote) return settings;
    const cwd = sharesFiles || this.#plan.staging ? settings.cwd : join(MIRROR, realpathSync(settings.cwd));
    return {
      ...settings,
      cwd,
      logFolder: settings.logFolder && LOGS,
      storagePath: undefined,
      checkpointsOnDriver: true,
    };
  }

  /** Gives a configured host what its ranks need, and resolves to `info` with the place of that. */
  async deliver(host: Host, info: HostInfo): Promise<HostInfo> {
    const { staging } = this.#plan;
    const { remote, sharesFiles } = host;
    if (!remote) {
      for (const [path, content] of this.#madeFiles) {
        await mkdir(join(info.workspace, dirname(path)), { recursive: true });
        await writeFile(join(info.workspace, path), content);
      }
      return info;
    }

    const made = Array.from(this.#madeFiles, ([path, content]) => contentEntry(path, content));
    try {
      if (staging) return await staging.stageIn(remote, info.workspace).then(() => info);
      const project = sharesFiles ? [] : await (this.#projectFiles ??= listProjectFiles(this.#plan, MIRROR));
      await remote.put([...made, ...project]);
      if (sharesFiles) return info;
      await remote.linkPackages(this.#plan.host.cwd);
      return { ...info, mirror: join(info.workspace, MIRROR) };
    } catch (error) {
      throw transferFailure(host, error as Error);
    }
  }

  /** The values of a host's ranks, after an attempt that succeeded. */
  async collect(host: Host, processes: ProcessSpec[]): Promise<unknown[]> {
    const { target } = this.#plan;
    if (target.kind !== "call") return processes.map(() => undefined);
    const values = [];
    for (const { resultFile } of processes) {
      const file = resultFile && (await this.#fetch(host, resultFile));
      values.push(file && (await unpackFile(file, { projectRoot: target.projectRoot })).result);
    }
    return values;
  }

  /** Brings home the log files and the staged output of the remote hosts that still answer. */
  async collectFiles(hosts: Host[]): Promise<void> {
    const { logFolder } = this.#plan.host;
    await Promise.allSettled(
      hosts.map(async ({ remote }, node) => {
        if (!remote) return;
        await this.#plan.staging?.stageOut(remote);
        if (logFolder) await remote.get(LOGS, join(logFolder, `node_${node}`));
      }),
    );
  }

  async dispose(): Promise<void> {
    await this.#checkpoints?.close();
    if (this.#scratch) await rm(this.#scratch, { recursive: true, force: true, maxRetries: 3 });
  }

  async #fetch(host: Host, file: string): Promise<string> {
    if (!host.remote) return file;
    const [name, folder] = [basename(file), this.#scratchPath("results")];
    await host.remote.get(name, folder).catch((error: Error) => {
      throw transferFailure(host, error);
    });
    return join(folder, name);
  }

  #scratchPath(name: string): string {
    this.#scratch ??= mkdtempSync(join(tmpdir(), "torch-distributor-"));
    return join(this.#scratch, name);
  }
}
