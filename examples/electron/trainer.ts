import { type Job, TorchDistributor, TrainingError } from "torch-distributor";
import type { Update } from "./api.js";

/** Runs one job at a time for the main process, which never loads libtorch. */
export class Trainer {
  readonly #distributor = new TorchDistributor({ numProcesses: 2, useGpu: false, stdio: "silent" });
  readonly #send: (update: Update) => void;
  #job?: Job<number>;

  constructor(send: (update: Update) => void) {
    this.#send = send;
  }

  async start(steps = 20_000): Promise<void> {
    if (this.#job) return;
    this.#send({ type: "started" });
    const message = await this.#train(steps).then(
      (loss) => `Finished, with a loss of ${loss.toFixed(4)}`,
      (error: Error) =>
        error instanceof TrainingError && error.reason === "aborted" ? "Cancelled" : error.message,
    );
    this.#job = undefined;
    this.#send({ type: "ended", message });
  }

  cancel(): void {
    this.#job?.cancel();
  }

  async #train(steps: number): Promise<number> {
    const target = { module: new URL("train.js", import.meta.url), export: "train" };
    this.#job = this.#distributor.start<number>(target, { args: [steps] });
    this.#job.on("report", ({ metrics: { step, loss } }) =>
      this.#send({ type: "loss", step: Number(step), loss: Number(loss) }),
    );
    return this.#job.result;
  }
}
