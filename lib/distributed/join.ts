import { noGrad } from "../torch/grad-mode.js";
import type { Module } from "../torch/nn/module.js";
import type { Tensor } from "../torch/tensor.js";
import type { GradientAverager } from "./gradient-averager.js";
import type { ProcessGroup } from "./process-group.js";
import { SyncBatchNorm } from "./sync-batch-norm.js";

/** Which collectives a forward pass and its backward pass are going to make. */
interface PassPlan {
  records: boolean;
  willSync: boolean;
  sharesBuffers: boolean;
}

/** One call of DistributedDataParallel's `join()`. Each forward pass says what it will do, and finished ranks do the same. */
export class UnevenInputs {
  readonly #group: ProcessGroup;
  readonly #module: Module;
  readonly #averager: GradientAverager;
  /** The last rank that made the latest forward pass, and so has the newest weights and buffers. */
  #source?: number;

  constructor(group: ProcessGroup, module: Module, averager: GradientAverager) {
    if (module.modules().some((each) => each instanceof SyncBatchNorm))
      throw new TypeError("join() cannot be used with SyncBatchNorm, which needs a batch from every rank.");
    this.#group = group;
    this.#module = module;
    this.#averager = averager;
  }

  announce({ records, willSync, sharesBuffers }: PassPlan): void {
    const plan = Int32Array.from([this.#group.rank, records, willSync, sharesBuffers], Number);
    this.#group.allReduceSync(plan, { op: "max" });
    this.#source = this.#group.ranks[plan[0]!];
  }

  shareBuffers(): void {
    this.#broadcast(this.#module.buffers());
  }

  /** Resolves when every rank has finished. */
  async followOthers(): Promise<void> {
    for (;;) {
      const plan = Int32Array.of(-1, 0, 0, 0);
      await this.#group.allReduce(plan, { op: "max" });
      const [source, records, willSync, sharesBuffers] = plan;
      if (source === -1) break;
      this.#source = this.#group.ranks[source!];
      if (records) this.#averager.beginForward(false);
      if (sharesBuffers) this.shareBuffers();
      if (records && willSync) this.#averager.shadowBackward();
    }
    if (this.#source !== undefined)
      this.#broadcast([...this.#module.parameters(), ...this.#module.buffers()]);
  }

  /** Into `data`, since a graph that awaits its backward pass would take the copy for a change. */
  #broadcast(tensors: Tensor[]): void {
    noGrad(() => tensors.forEach(({ data }) => this.#group.broadcastSync(data, this.#source!)));
  }
}
