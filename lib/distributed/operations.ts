// The user's arguments for each collective, checked and converted to what the addon takes. The addon checks sizes.

import {
  type OperationExtras,
  Kind,
  type Membership,
  type Operand,
  reduceOps,
} from "../addon/distributed-api.js";
import type { TypedArray } from "../torch/dtype.js";
import { handleOf, isTensor, type Tensor } from "../torch/tensor.js";
import { invalidArgument } from "../support/validation/arguments.js";
import { choiceOf, integerFrom } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { warnOfLostGradient } from "./lost-gradients.js";
import { TIMEOUT_CHECKS } from "./waiting.js";

/** What collectives work on, without a copy. */
export type Data = Tensor | TypedArray;
export type ReduceOp = (typeof reduceOps)[number];

export interface ReduceOptions {
  /** The default is "sum". */
  op?: ReduceOp;
}

export interface AllToAllOptions {
  /** How much comes from each rank: rows of a tensor, elements of a typed array. The default is equal shares. */
  outputSplits?: readonly number[];
  /** How much goes to each rank. */
  inputSplits?: readonly number[];
}

export interface MessageOptions {
  /** Messages arrive in order for each peer and tag. The default is 0. */
  tag?: number;
}

export interface MonitoredBarrierOptions {
  /** The default is the group's. */
  timeoutMs?: number;
}

/** A collective, send or recv. `code` is `kind | op << 8`, and `peer` is the root or the other end. */
export interface Operation {
  code: number;
  peer: number;
  output: Operand;
  input: Operand;
  extras: OperationExtras | undefined;
}

function operation(
  code: number,
  peer = 0,
  output?: Operand,
  input?: Operand,
  extras?: OperationExtras,
): Operation {
  return { code, peer, output, input, extras };
}

function operand(parameter: string, data: Data): Operand {
  if (ArrayBuffer.isView(data) && !(data instanceof DataView)) return data;
  if (!isTensor(data)) throw invalidArgument(parameter, "a Tensor or a typed array", data);
  warnOfLostGradient(data);
  return handleOf(data);
}

const REDUCE_CHECKS = { op: choiceOf(reduceOps) };
const MESSAGE_CHECKS = { tag: integerFrom(0, 2 ** 31 - 1) };

function reduction(kind: Kind, owner: string, options: ReduceOptions | undefined): number {
  if (options === undefined) return kind;
  const { op = "sum" } = readOptions(owner, options, REDUCE_CHECKS);
  return kind | (reduceOps.indexOf(op) << 8);
}

function checkSplits(parameter: string, splits: unknown): void {
  if (Array.isArray(splits) && splits.every(Number.isSafeInteger)) return;
  throw invalidArgument(parameter, "an array of integers", splits);
}

/** Makes the operations of one group. */
export class Operations {
  readonly #members: Membership;

  constructor(members: Membership) {
    this.#members = members;
  }

  /** From a global rank to its rank within the group. */
  member(parameter: string, globalRank: number): number {
    const { ranks } = this.#members;
    const index = ranks.indexOf(globalRank);
    if (index >= 0) return index;
    const isRange = ranks.length > 2 && ranks.at(-1)! - ranks[0]! === ranks.length - 1;
    const expected = `a rank of this group (${isRange ? `${ranks[0]} to ${ranks.at(-1)}` : ranks.join(", ")})`;
    throw invalidArgument(
      parameter,
      expected,
      globalRank,
      Number.isInteger(globalRank) ? RangeError : TypeError,
    );
  }

  isThisRank(member: number): boolean {
    return member === this.#members.rank;
  }

  allReduce(data: Data, options?: ReduceOptions): Operation {
    return operation(reduction(Kind.AllReduce, "allReduce()", options), 0, operand("data", data));
  }

  reduce(data: Data, dst: number, options?: ReduceOptions): Operation {
    return operation(
      reduction(Kind.Reduce, "reduce()", options),
      this.member("dst", dst),
      operand("data", data),
    );
  }

  reduceScatter(output: Data, input: Data, options?: ReduceOptions): Operation {
    const code = reduction(Kind.ReduceScatter, "reduceScatter()", options);
    return operation(code, 0, operand("output", output), operand("input", input));
  }

  broadcast(data: Data, src: number): Operation {
    return operation(Kind.Broadcast, this.member("src", src), operand("data", data));
  }

  allGather(output: Data, input: Data): Operation {
    return operation(Kind.AllGather, 0, operand("output", output), operand("input", input));
  }

  gather(output: Data | null | undefined, input: Data, dst: number): Operation {
    const root = this.member("dst", dst);
    const whole = this.isThisRank(root) ? operand("output", output!) : undefined;
    return operation(Kind.Gather, root, whole, operand("input", input));
  }

  scatter(output: Data, input: Data | null | undefined, src: number): Operation {
    const root = this.member("src", src);
    const whole = this.isThisRank(root) ? operand("input", input!) : undefined;
    return operation(Kind.Scatter, root, operand("output", output), whole);
  }

  allToAll(output: Data, input: Data, options: AllToAllOptions = {}): Operation {
    const { outputSplits, inputSplits } = readOptions("allToAll()", options, {
      outputSplits: checkSplits,
      inputSplits: checkSplits,
    });
    return operation(Kind.AllToAll, 0, operand("output", output), operand("input", input), {
      outputSplits,
      inputSplits,
    });
  }

  barrier(): Operation {
    return operation(Kind.Barrier);
  }

  monitoredBarrier(options: MonitoredBarrierOptions = {}): Operation {
    const { timeoutMs } = readOptions("monitoredBarrier()", options, TIMEOUT_CHECKS);
    return operation(Kind.MonitoredBarrier, 0, undefined, undefined, { timeoutMs });
  }

  send(data: Data, dst: number, options?: MessageOptions): Operation {
    return this.#message(Kind.Send, data, dst, options);
  }

  recv(data: Data, src: number, options?: MessageOptions): Operation {
    return this.#message(Kind.Recv, data, src, options);
  }

  #message(kind: Kind, data: Data, globalRank: number, options: MessageOptions = {}): Operation {
    const [owner, parameter] = kind === Kind.Send ? ["send()", "dst"] : ["recv()", "src"];
    const { tag = 0 } = readOptions(owner, options, MESSAGE_CHECKS);
    const peer = this.member(parameter, globalRank);
    if (this.isThisRank(peer)) throw invalidArgument(parameter, "another rank", globalRank, RangeError);
    return operation(kind, peer, operand("data", data), undefined, { tag });
  }
}
