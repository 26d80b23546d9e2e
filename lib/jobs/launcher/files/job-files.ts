import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { invalidArgument } from "../../../support/validation/arguments.js";
import { type CheckpointStore, openCheckpoints } from "../../checkpoints/store.js";
import type { FileEntry } from "../../link/transfer/index.js";
import type { JobPlan } from "../plan.js";
import { FRAMEWORK_FOLDER, MIRROR_FOLDER, PAYLOAD_NAME } from "./paths.js";
import { listProjectFiles } from "./project.js";

function generateFiles({ target, framework, host }: JobPlan): Map<string, Uint8Array[]> {
  const files = Object.entries(framework.files?.(host.cwd) ?? {});
  if (!files.every(([name, text]) => /^\w[\w.-]*$/.test(name) && typeof text === "string"))
    throw invalidArgument(
      `the files from the framework wrapper "${framework.name}"`,
      "texts with plain names",
      files,
    );
  const generated = new Map<string, Uint8Array[]>(
    files.map(([name, text]) => [join(FRAMEWORK_FOLDER, name), [Buffer.from(text)]]),
  );
  return target.kind === "call" ? generated.set(PAYLOAD_NAME, target.payload.chunks) : generated;
}

/** A job's files on the driver, which all its hosts share, through every attempt. */
export class JobFiles {
  readonly plan: JobPlan;
  /** The payload and the framework wrapper's files, by their paths in a workspace. */
  readonly generated: Map<string, Uint8Array[]>;
  #project?: Promise<FileEntry[]>;
  #checkpoints?: CheckpointStore;
  #temporaryFolder?: string;

  constructor(plan: JobPlan) {
    this.plan = plan;
    this.generated = generateFiles(plan);
  }

  /** The store for linked hosts. A local agent opens its own. */
  get checkpoints(): CheckpointStore {
    const temporary = () => this.temporaryPath("checkpoints");
    return (this.#checkpoints ??= openCheckpoints(this.plan.host.storagePath, temporary));
  }

  listProject(): Promise<FileEntry[]> {
    return (this.#project ??= listProjectFiles(this.plan, MIRROR_FOLDER));
  }

  /** A path in a folder that lasts until `close`. */
  temporaryPath(name: string): string {
    this.#temporaryFolder ??= mkdtempSync(join(tmpdir(), "torch-distributor-"));
    return join(this.#temporaryFolder, name);
  }

  async close(): Promise<void> {
    await this.#checkpoints?.close();
    if (this.#temporaryFolder)
      await rm(this.#temporaryFolder, { recursive: true, force: true, maxRetries: 3 });
  }
}
