import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { addon } from "../../../addon/addon.js";
import { deserializeData } from "../../../payload/data.js";
import { conditionFlags } from "../../../payload/loader.js";
import { packageRoot } from "../../../support/system/package.js";
import { STOP_TIMEOUT_MS } from "../epoch.js";
import type { Step } from "../prefetch.js";
import type { Reply, Request, WorkerData } from "./messages.js";

const MAIN = join(packageRoot, "dist/torch/data/workers/main.js");

interface Pending {
  name: string;
  resolve: (step: Step) => void;
  reject: (error: unknown) => void;
}

/** The loop's end of one worker. It keeps the process alive only while a batch is awaited from it. */
export class WorkerThread {
  /** Whether a batch has come from a data set that had not asked which worker it is in. */
  ignoredWorkerInfo = false;
  readonly #id: number;
  readonly #worker: Worker;
  readonly #pending: Pending[] = [];
  readonly #exited: Promise<void>;
  #failure: { error: unknown } | undefined;
  #isStopping = false;

  constructor(workerData: WorkerData) {
    this.#id = workerData.id;
    // Like a rank, it starts a TypeScript loader only if the data set needs one.
    this.#worker = new Worker(MAIN, { workerData, execArgv: conditionFlags() });
    this.#worker.on("message", (reply: Reply) => this.#receive(reply));
    this.#worker.on("error", (error) => (this.#failure ??= { error: this.#attributed(error) }));
    this.#exited = new Promise((resolve) => this.#worker.once("exit", resolve)).then((code) => {
      const message = `DataLoader worker ${this.#id} exited with code ${String(code)} before its work was done.`;
      this.#failure ??= { error: new Error(`${message} A data set must not call process.exit().`) };
      for (const { name, reject } of this.#pending.splice(0)) {
        addon.unshareTensors(name);
        reject(this.#failure.error);
      }
    });
    this.#worker.unref();
  }

  startEpoch(seed: bigint): void {
    this.#send({ kind: "epoch", seed });
  }

  load(number: number, indices?: number[]): Promise<Step> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure.error;
      const name = randomUUID();
      this.#send({ kind: "batch", name, number, indices });
      this.#pending.push({ name, resolve, reject });
      this.#worker.ref();
    });
  }

  /** Asks first, so that a data set's `finally` blocks run and no decoder is cut off in native code. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#worker.ref();
    this.#send({ kind: "stop" });
    const timer = setTimeout(() => void this.#worker.terminate(), STOP_TIMEOUT_MS);
    await this.#exited;
    clearTimeout(timer);
  }

  #send(request: Request): void {
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- a thread is no window
    this.#worker.postMessage(request);
  }

  #receive(reply: Reply): void {
    const pending = this.#pending.shift()!;
    if (this.#pending.length === 0 && !this.#isStopping) this.#worker.unref();
    try {
      if (reply.kind === "end") return pending.resolve({ done: true, value: undefined });
      const value = deserializeData(reply.bytes);
      if (reply.kind === "error") throw this.#attributed(value);
      this.ignoredWorkerInfo ||= !reply.readWorkerInfo;
      pending.resolve({ value });
    } catch (error) {
      pending.reject(error);
    } finally {
      addon.unshareTensors(pending.name);
    }
  }

  #attributed(error: unknown): unknown {
    if (error instanceof Error) error.stack += `\n    in DataLoader worker ${this.#id}`;
    return error;
  }
}
