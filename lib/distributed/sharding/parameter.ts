import { addon } from "../../addon/addon.js";
import { Kind } from "../../addon/distributed-api.js";
import { empty, zeros } from "../../torch/generated/functions.js";
import { noGrad } from "../../torch/grad-mode.js";
import { makeRoomForObject } from "../../torch/memory.js";
import { type Parameter, setData } from "../../torch/nn/parameter.js";
import { type Shard, shards } from "../../torch/nn/shards.js";
import { outsideScope, scope } from "../../torch/scope.js";
import { handleOf, secondHandle, type Tensor } from "../../torch/tensor.js";
import { nativeGroupOf, type ProcessGroup } from "../process-group.js";
import { rowsOfRank, withRowDimension } from "./rows.js";

/** A parameter that is being gathered. */
export interface Gathering {
  whole: Tensor;
  wait(): void;
}

/** A parameter of which each rank keeps some rows. Equal shares of rows lie one after another, so gathering needs no copy. */
export class ShardedParameter implements Shard {
  readonly shape: readonly number[];
  readonly group: ProcessGroup;
  /** This rank's rows, which the optimizer updates. The user's Parameter is this tensor, except in a forward pass. */
  readonly local: Tensor;
  readonly #rows: ReturnType<typeof rowsOfRank>;

  /** Keeps this rank's rows of the first rank's values, and frees the rest. */
  constructor(parameter: Parameter, group: ProcessGroup) {
    this.shape = parameter.shape;
    this.group = group;
    this.#rows = rowsOfRank(this.shape, group.rank, group.worldSize);
    parameter.grad = null;
    scope(() =>
      noGrad(() => {
        const whole = parameter.detach().clone({ memoryFormat: "contiguous_format" });
        group.broadcastSync(whole, group.ranks[0]!);
        setData(parameter, this.rowsOf(whole).clone());
      }),
    );
    this.local = outsideScope(() => secondHandle(parameter));
    shards.set(parameter, this);
  }

  rowsOf(whole: Tensor): Tensor {
    return (whole.ndim === 0 ? whole.unsqueeze(0) : whole).narrow(0, this.#rows.start, this.#rows.count);
  }

  /** Starts to gather the parameter in the background. The caller disposes of `whole`. */
  gather(): Gathering {
    const { total, perRank } = this.#rows;
    const [whole, queued] = this.#temporarily(() => {
      const padded = this.#withRows(perRank * this.group.worldSize, empty);
      const own = this.#padded(this.local, perRank);
      makeRoomForObject();
      const queued = addon.queueCollective(
        nativeGroupOf(this.group),
        Kind.AllGather,
        0,
        handleOf(padded),
        handleOf(own),
        undefined,
      );
      return [padded.narrow(0, 0, total).view(this.shape).data, queued] as const;
    });
    return { whole, wait: () => addon.waitForCollective(queued) };
  }

  /** This rank's rows of the average of every rank's gradient. A rank that did not use the parameter has none. */
  averageGradient(grad: Tensor | null): Tensor {
    const { total, perRank, count } = this.#rows;
    return this.#temporarily(() => {
      const whole = grad?.reshape(withRowDimension(this.shape)) ?? this.#withRows(total, zeros);
      const own = this.#withRows(perRank, empty);
      this.group.reduceScatterSync(own, this.#padded(whole, perRank * this.group.worldSize), { op: "avg" });
      return count === perRank ? own : own.narrow(0, 0, count).clone();
    });
  }

  /** Outside autograd, and with all but the result freed at once, since these tensors are a large part of the memory. */
  #temporarily<Result>(fn: () => Result): Result {
    return outsideScope(() => scope(() => noGrad(fn)));
  }

  #withRows(rows: number, make: typeof empty | typeof zeros): Tensor {
    const { dtype, device } = this.local;
    return make([rows, ...this.shape.slice(1)], { dtype, device });
  }

  #padded(tensor: Tensor, rows: number): Tensor {
    const given = tensor.shape[0]!;
    if (given === rows) return tensor;
    const padded = this.#withRows(rows, empty);
    padded.narrow(0, 0, given).copy_(tensor);
    padded.narrow(0, given, rows - given).zero_();
    return padded;
  }
}
