import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeFolderOrWarn } from "../../../support/system/folders.js";
import { warn } from "../../../support/validation/warnings.js";
import { invalidArgument } from "../../../support/validation/arguments.js";
import { LocalCopies } from "../../checkpoints/copies.js";
import type { WaitOptions } from "../../checkpoints/lock.js";
import { CheckpointStore, TEMPORARY_CHECKPOINTS } from "../../checkpoints/store.js";
import type { FileEntry } from "../../link/transfer/index.js";
import type { JobPlan } from "../plan.js";
import { TrainingError } from "../training-error.js";
import { JobOutputs } from "./outputs.js";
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
  readonly notify: (message: string) => void;
  readonly outputs: JobOutputs;
  /** Of the agent on this host, which then owns the storage. */
  localWorkspace?: string;

  readonly #closing = new AbortController();
  #project?: Promise<FileEntry[]>;
  readonly #copies = new LocalCopies(() => this.temporaryPath(""));
  #checkpoints?: Promise<CheckpointStore>;
  /** Set where the driver owns the storage. */
  #attemptId?: string;
  #temporaryFolder?: string;

  constructor(plan: JobPlan, notify: (message: string) => void) {
    this.plan = plan;
    this.notify = notify;
    this.generated = generateFiles(plan);
    this.outputs = new JobOutputs(plan, notify);
  }

  /** The store, for hosts that do not reach the storage themselves. */
  get checkpoints(): Promise<CheckpointStore> {
    return (this.#checkpoints ??= this.#openCheckpoints());
  }

  /** Refuses a `storagePath` that another job is writing to. A temporary store is made only when it is needed. */
  async beginAttempt(id: string): Promise<void> {
    this.#closing.signal.throwIfAborted();
    this.#attemptId = id;
    try {
      if (this.#checkpoints) await (await this.#checkpoints).beginAttempt(id, this.#lockOptions);
      else if (this.plan.host.storagePath) await this.checkpoints;
    } catch (cause) {
      throw new TrainingError("failed", `The job could not run: ${(cause as Error).message}`);
    }
  }

  /** A folder on the driver with that checkpoint's files. */
  async openCheckpoint(name: string): Promise<string> {
    return this.#copies.open(await this.checkpoints, name);
  }

  listProject(): Promise<FileEntry[]> {
    return (this.#project ??= listProjectFiles(this.plan, MIRROR_FOLDER));
  }

  /** A path in a folder that lasts until `close`. */
  temporaryPath(name: string): string {
    this.#temporaryFolder ??= mkdtempSync(join(tmpdir(), "torch-distributor-"));
    return join(this.#temporaryFolder, name);
  }

  /** Never rejects, which would take the place of the job's own result or error. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.outputs.finish();
    await this.#checkpoints
      ?.then(
        (store) => store.close(),
        () => {},
      )
      .catch(({ message }: Error) => warn(`The storage folder was not tidied: ${message}`));
    if (this.#temporaryFolder) await removeFolderOrWarn(this.#temporaryFolder);
  }

  get #lockOptions(): WaitOptions | undefined {
    return this.plan.host.storagePath ? { signal: this.#closing.signal, notify: this.notify } : undefined;
  }

  async #openCheckpoints(): Promise<CheckpointStore> {
    const store = await CheckpointStore.open(this.plan.host, () =>
      join(this.localWorkspace ?? this.temporaryPath(""), TEMPORARY_CHECKPOINTS),
    );
    if (this.#attemptId) await store.beginAttempt(this.#attemptId, this.#lockOptions);
    return store;
  }
}
