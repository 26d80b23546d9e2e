import { posix } from "node:path";
import type { Staging } from "../jobs/launcher/plan.js";
import { TrainingError } from "../jobs/launcher/training-error.js";
import type { RemoteHost } from "../jobs/hosts/driver/remote-host.js";
import type { FileEntry } from "../jobs/link/transfer/index.js";

/** Folders in the server's workspace. */
export const INPUT = "input";
export const OUTPUT = "output";

const DEFAULT_MAX_BYTES = 256 * 2 ** 30;
const DEFAULT_MAX_FILES = 1_000_000;

export interface TransferProgress {
  direction: "upload" | "download";
  bytes: number;
  totalBytes: number;
}

export interface TransferOptions {
  signal?: AbortSignal;
  onProgress?: (progress: TransferProgress) => void;
  /** The most that may come back. The defaults are 256 GiB and a million files and folders. */
  maxOutputBytes?: number;
  maxOutputFiles?: number;
}

export interface Download {
  /** The command's files, relative to `outputDir`. */
  files: string[];
  /** What stayed behind, each with the reason: a link that leaves the folder, a socket. */
  skipped: string[];
}

/** Sends a command's input folder before it starts, and fetches its output folder after it has ended. */
export class Folders implements Staging {
  readonly #input: FileEntry[];
  readonly #destination: string;
  readonly #options: TransferOptions;
  #workspace = "";
  #started = false;
  #download?: Promise<Download>;

  constructor(input: FileEntry[], destination: string, options: TransferOptions) {
    this.#input = input;
    this.#destination = destination;
    this.#options = options;
  }

  async stageIn(host: RemoteHost, workspace: string): Promise<void> {
    this.#workspace = workspace;
    await host.put([], { into: OUTPUT });
    await host.put(this.#input, {
      into: INPUT,
      onProgress: (progress) => this.#options.onProgress?.({ direction: "upload", ...progress }),
    });
  }

  /** Their paths on the server, for a command that is about to start. */
  enter(): { input: string; output: string } {
    this.#started = true;
    return { input: posix.join(this.#workspace, INPUT), output: posix.join(this.#workspace, OUTPUT) };
  }

  async stageOut(host: RemoteHost): Promise<void> {
    if (this.#started) await (this.#download = this.#fetch(host));
  }

  /** For when the job is over. */
  download(): Promise<Download> {
    return this.#download ?? Promise.reject(new Error("the command never started"));
  }

  async #fetch(host: RemoteHost): Promise<Download> {
    const { signal, onProgress, maxOutputBytes, maxOutputFiles } = this.#options;
    try {
      return await host.get(OUTPUT, this.#destination, {
        maxBytes: maxOutputBytes ?? DEFAULT_MAX_BYTES,
        maxFiles: maxOutputFiles ?? DEFAULT_MAX_FILES,
        advice: { maxBytes: "Raise maxOutputBytes", maxFiles: "Raise maxOutputFiles" },
        onProgress: (progress) => onProgress?.({ direction: "download", ...progress }),
        signal,
      });
    } catch (cause) {
      const reason = signal?.aborted ? "aborted" : host.loss ? "host-lost" : "failed";
      throw new TrainingError(reason, (host.loss ?? (cause as Error)).message, { cause });
    }
  }
}
