import { join, relative } from "node:path";
import { FileStamps } from "../../../support/system/file-stamps.js";
import { isWithin } from "../../../support/validation/path.js";
import { type FileEntry, listFiles } from "../../link/transfer/index.js";
import type { OutputsRequest, OutputsSummary } from "../requests.js";

/** Caches that Python and Node's tools write without being asked. */
const NOT_THE_USERS = ["__pycache__", "node_modules"];
const NAMED_FILES = 5;

async function filesIn(folder: string, onSkip: (path: string, reason: string) => void = () => {}) {
  const entries = await listFiles(folder, { confined: true, except: NOT_THE_USERS, onSkip });
  return entries.filter(
    (entry): entry is Extract<FileEntry, { type: "file" }> & { source: string } => entry.type === "file",
  );
}

/** Finds the files that a job's ranks have written in this host's copy of the project. */
export class WrittenFiles {
  readonly #copy: string;
  readonly #before = new FileStamps();

  /** Call before the ranks start. */
  static async watch(copy: string): Promise<WrittenFiles> {
    const written = new WrittenFiles(copy);
    written.#before.add((await filesIn(copy)).map(({ source }) => source));
    return written;
  }

  private constructor(copy: string) {
    this.#copy = copy;
  }

  /** The new and changed files among `outputs`, with paths from `cwd`, and a summary of what will be lost. */
  async find({ cwd, outputs, checkpoints }: OutputsRequest): Promise<[FileEntry[], OutputsSummary]> {
    const start = join(this.#copy, cwd);
    const isOutput = (path: string) => outputs.some((output) => isWithin(join(start, output), path));
    const skipped: string[] = [];
    const files = await filesIn(this.#copy, (path, reason) => {
      if (isOutput(path)) skipped.push(`${relative(start, path)}: ${reason}`);
    });
    const wanted: FileEntry[] = [];
    const others: string[] = [];
    for (const file of files.filter(({ source }) => !this.#before.isUnchanged(source))) {
      const path = join(this.#copy, file.path);
      if (isOutput(path)) wanted.push({ ...file, path: relative(start, path) });
      else if (!checkpoints.some((folder) => isWithin(folder, file.source)))
        others.push(relative(start, path));
    }
    return [wanted, { skipped, others: others.slice(0, NAMED_FILES), hasMore: others.length > NAMED_FILES }];
  }
}
