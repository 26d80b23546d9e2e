/** What ranks write in a host's copy of the project: `outputs` come back, and the user hears of the rest. */
import { createHash } from "node:crypto";
import { createReadStream, mkdtempSync, realpathSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, parse, relative, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { copyLargeFileSync } from "../../../support/records/atomic.js";
import { removeFolderOrWarn } from "../../../support/system/folders.js";
import { invalidArgument } from "../../../support/validation/arguments.js";
import { isWithin } from "../../../support/validation/path.js";
import type { RemoteHost } from "../../hosts/driver/remote-host.js";
import type { OutputsSummary } from "../../hosts/requests.js";
import type { JobPlan } from "../plan.js";

/** With nothing to bring back, a silent host must not hold up the end of the job. */
const LISTING_TIMEOUT_MS = 10_000;
const NAMED_FILES = 5;

/** The user's `outputs` as paths from `cwd`. */
export function checkOutputs(outputs: readonly string[] = [], cwd: string): string[] {
  return outputs.map((output) => {
    if (output.includes("*"))
      throw invalidArgument("each of outputs", 'a file or folder without wildcards, or "." for all', output);
    if (isWithin(cwd, resolve(cwd, output))) return relative(cwd, resolve(cwd, output)) || ".";
    throw invalidArgument("each of outputs", `a path inside ${cwd}, where the ranks start`, output);
  });
}

/** What came from one host. Its `files` wait in the folder `draft`. */
export interface Download extends OutputsSummary {
  draft: string;
  files: string[];
}

type NodeDownload = Download & { nodeRank: number };

function listed(names: Iterable<string>, hasMore = false): string {
  const all = [...new Set(names)];
  return all.slice(0, NAMED_FILES).join(", ") + (hasMore || all.length > NAMED_FILES ? " and more" : "");
}

async function digestOf(file: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  return hash.digest("hex");
}

async function moveFile(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true });
  await rename(from, to).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EXDEV") throw error;
    copyLargeFileSync(from, to);
  });
}

function withNodeRank(file: string, nodeRank: number): string {
  const { dir, name, ext } = parse(file);
  return join(dir, `${name}.node_${nodeRank}${ext}`);
}

/** A job's outputs, from all its hosts. A file replaces the driver's own only once it has arrived whole. */
export class JobOutputs {
  readonly #plan: JobPlan;
  readonly #notify: (message: string) => void;
  /** In the order of the job's allocations, and within each in that of its hosts. */
  readonly #downloads: Promise<NodeDownload | undefined>[] = [];
  #drafts?: string;

  constructor(plan: JobPlan, notify: (message: string) => void) {
    this.#plan = plan;
    this.#notify = notify;
  }

  get #paths(): readonly string[] {
    return this.#plan.outputs ?? [];
  }

  /** `checkpoints` are folders on the host that are stored already. */
  async download(remote: RemoteHost, checkpoints: string[]): Promise<Download> {
    const outputs = this.#paths;
    const request = { cwd: realpathSync(this.#plan.host.cwd), outputs, checkpoints };
    const signal = outputs.length > 0 ? undefined : AbortSignal.timeout(LISTING_TIMEOUT_MS);
    let draft = "";
    const { files, ...summary } = await remote.getOutputs(request, () => (draft = this.#newDraft()), signal);
    // A host has no say over the driver's other files.
    const wanted = files.filter((file) => outputs.some((output) => isWithin(output, file)));
    return { ...summary, draft, files: wanted };
  }

  /** Call for each of an allocation's hosts in order. Resolves when the host is no longer needed. */
  async add(name: string, nodeRank: number, download: Promise<Download | Error>): Promise<void> {
    const settled = download.then((result) => {
      if (!(result instanceof Error)) return { ...result, nodeRank };
      if (this.#paths.length > 0)
        this.#notify(`The outputs of ${name} did not come back: ${result.message}.`);
      return undefined;
    });
    this.#downloads.push(settled);
    await settled;
  }

  /** At the end of the job: moves the files into place, and tells the user of all that is not there. Never rejects. */
  async finish(): Promise<void> {
    const all = await Promise.all(this.#downloads);
    const downloads = all.filter((download) => download !== undefined);
    const arePlaced = await this.#place(downloads);
    if (this.#drafts && arePlaced) await removeFolderOrWarn(this.#drafts);

    const skipped = downloads.flatMap(({ skipped }) => skipped);
    if (skipped.length > 0) this.#notify(`Not all outputs came back: ${listed(skipped)}.`);
    const missing = this.#paths.filter(
      (output) => !downloads.some(({ files }) => files.some((file) => isWithin(output, file))),
    );
    if (missing.length > 0 && downloads.length > 0 && downloads.length === all.length)
      this.#notify(`No rank wrote these outputs: ${listed(missing)}.`);
    const others = downloads.flatMap(({ others }) => others);
    if (others.length === 0) return;
    this.#notify(
      `The ranks wrote ${listed(
        others,
        downloads.some(({ hasMore }) => hasMore),
      )} in a temporary copy of the project, which is not kept. ` +
        "To get a file or folder back, name it in outputs (--outputs). " +
        "If the hosts share the driver's disk, set the cluster's sharedFiles instead.",
    );
  }

  /** Beside the outputs if that can be, since a model may not fit in TMPDIR and is then moved without a copy. */
  #newDraft(): string {
    try {
      this.#drafts ??= mkdtempSync(join(this.#plan.host.cwd, ".torch-distributor-outputs-"));
    } catch {
      this.#drafts = mkdtempSync(join(tmpdir(), "torch-distributor-outputs-"));
    }
    return mkdtempSync(join(this.#drafts, "host-"));
  }

  /** Resolves to whether every file is in its place. */
  async #place(downloads: NodeDownload[]): Promise<boolean> {
    const { cwd } = this.#plan.host;
    const placed = new Set<string>();
    const renamed: string[] = [];
    const failures: string[] = [];
    for (const [index, { nodeRank, draft, files }] of downloads.entries()) {
      // The hosts of a restart replace what the earlier ones wrote.
      if (nodeRank <= (downloads[index - 1]?.nodeRank ?? -1)) placed.clear();
      for (const file of files) {
        const from = join(draft, file);
        try {
          if (placed.has(file) && (await digestOf(from)) === (await digestOf(join(cwd, file)))) continue;
          const name = placed.has(file) ? withNodeRank(file, nodeRank) : file;
          await moveFile(from, join(cwd, name));
          placed.add(file);
          if (name !== file) renamed.push(name);
        } catch (error) {
          failures.push(`${file} (${(error as NodeJS.ErrnoException).code})`);
        }
      }
    }
    if (renamed.length > 0) {
      this.#notify(
        `Several hosts wrote different files of one name. The first host's keeps it, and the others are ${listed(renamed)}.`,
      );
    }
    if (failures.length > 0)
      this.#notify(
        `These outputs could not be put in ${cwd}, and are in ${this.#drafts}: ${listed(failures)}.`,
      );
    return failures.length === 0;
  }
}
