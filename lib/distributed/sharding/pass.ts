// One forward pass through a sharded module, and its backward pass.
//
// In the forward pass the module's Parameters point at whole tensors. Those come from a custom function of the shards,
// whose gradient is the reduce-scatter. Autograd would keep the whole tensors for the backward pass, so we take each
// one that it saves, remember only which view of which parameter it is, and gather again when it is asked for.

import { addon } from "../../addon/addon.js";
import { afterBackward } from "../../torch/autograd/backward.js";
import type { Callback } from "../../torch/autograd/callbacks.js";
import { type Replay, stateRecorders } from "../../torch/autograd/checkpoint.js";
import { Function, type FunctionCtx, givesGradientsAway } from "../../torch/autograd/function.js";
import { hasPacker, withPacker } from "../../torch/autograd/saved-tensors.js";
import { isGradEnabled } from "../../torch/grad-mode.js";
import type { Parameter } from "../../torch/nn/parameter.js";
import { outsideScope } from "../../torch/scope.js";
import { handleOf, secondHandle, type Tensor } from "../../torch/tensor.js";
import { storageIdOf, viewInto, viewOf } from "../../torch/views.js";
import type { Gathering, ShardedParameter } from "./parameter.js";

export type Members = ReadonlyMap<Parameter, ShardedParameter>;

/** The passes whose parameters are whole now, the outermost first. */
const entered: Pass[] = [];

class Gather extends Function {
  static readonly [givesGradientsAway] = true;

  static forward(
    ctx: FunctionCtx,
    parameters: ShardedParameter[],
    wholes: Tensor[],
    ..._locals: Tensor[]
  ): Tensor[] {
    ctx.parameters = parameters;
    ctx.setMaterializeGrads(false);
    ctx.markNonDifferentiable(...wholes.filter((_, index) => !parameters[index]!.local.requiresGrad));
    return wholes;
  }

  static backward(ctx: FunctionCtx, ...grads: (Tensor | null)[]): (Tensor | null)[] {
    const parameters = ctx.parameters as ShardedParameter[];
    // A parameter that no rank used must get no gradient, or the optimizer would decay it.
    const isUsed = Int32Array.from(grads, (grad) => Number(grad !== null));
    parameters[0]!.group.allReduceSync(isUsed);
    const averages = parameters.map((parameter, index) => {
      using grad = grads[index]!;
      return isUsed[index] ? parameter.averageGradient(grad) : null;
    });
    return [null, null, ...averages];
  }
}

export class Pass {
  /** The pass before this one, whose parameters the backward pass will need next. */
  previous?: Pass;

  readonly #members: Members;
  readonly #parameters: ShardedParameter[];
  readonly #versions: number[];
  #gatherings?: Gathering[];
  /** By the storage of each whole parameter, its index. */
  readonly #indices = new Map<number, number>();
  /** How often the backward pass will need the whole parameters, and how often it has. */
  #numUses = 0;
  #numUsed = 0;

  constructor(members: Members) {
    this.#members = members;
    this.#parameters = [...members.values()];
    this.#versions = this.#currentVersions();
  }

  /** Starts to gather, unless it has. */
  prefetch(): void {
    this.#gatherings ??= this.#parameters.map((parameter) => parameter.gather());
  }

  free(): void {
    for (const { whole } of this.#gatherings ?? []) whole.dispose();
    this.#gatherings = undefined;
  }

  /** With `retainGraph`, another backward pass may follow. */
  readonly #endBackward = (): void => {
    this.free();
    this.#numUsed = 0;
  };

  /** Runs the module on whole parameters. `whenGathered` is the moment to start the next module's gather. */
  forward<Output>(run: () => Output, whenGathered: () => void, { keep }: { keep: boolean }): Output {
    try {
      const wholes = this.#wholes().map((whole) => whole.data);
      whenGathered();
      const linked = Gather.apply(this.#parameters, wholes, ...this.#parameters.map(({ local }) => local));
      wholes.forEach((whole, index) => this.#indices.set(storageIdOf(whole), index));
      // Inside checkpoint(), autograd keeps nothing anyway.
      const packs = isGradEnabled() && !hasPacker();
      return this.#enter(linked, () => (packs ? withPacker(Pass.#pack, run) : run()), wholes);
    } finally {
      if (!keep || this.#numUses === 0) this.free();
    }
  }

  static readonly #pack = (saved: Tensor): Callback | undefined => {
    const storage = storageIdOf(saved);
    const pass = entered.findLast((each) => each.#indices.has(storage));
    return pass && pass.#standInFor(saved, pass.#indices.get(storage)!);
  };

  /** A recomputation inside a sharded module reads the module's parameters again. */
  static record(): Replay | undefined {
    const passes = [...entered];
    for (const pass of passes) pass.#numUses++;
    return (recompute) =>
      passes.reduceRight((inner: () => void, pass) => () => pass.#replay(inner), recompute)();
  }

  #replay(recompute: () => void): void {
    this.#use((wholes) => {
      const leaves = wholes.map((whole, index) =>
        whole.data.requiresGrad_(this.#parameters[index]!.local.requiresGrad),
      );
      this.#enter(leaves, recompute);
    });
  }

  /** Points the Parameters at `wholes` while `run` runs, and then disposes of those and of `temporaries`. */
  #enter<Output>(wholes: Tensor[], run: () => Output, temporaries: Tensor[] = []): Output {
    const holders = [...this.#members.keys()];
    const before = outsideScope(() => holders.map(secondHandle));
    const point = (tensors: Tensor[]) =>
      holders.forEach((holder, index) => addon.repointHandle(handleOf(holder), handleOf(tensors[index]!)));
    point(wholes);
    entered.push(this);
    try {
      return run();
    } finally {
      entered.pop();
      point(before);
      for (const tensor of [...before, ...wholes, ...temporaries]) tensor.dispose();
    }
  }

  #standInFor(saved: Tensor, index: number): Callback | undefined {
    // A view as another dtype is too rare to be worth describing.
    if (saved.dtype !== this.#parameters[index]!.local.dtype) return undefined;
    const view = viewOf(saved);
    this.#numUses++;
    return {
      run: (_, answer) =>
        this.#use((wholes) => {
          using tensor = viewInto(wholes[index]!, view);
          answer([tensor]);
        }),
    };
  }

  /** In the backward pass. After the last use, the whole parameters are freed. */
  #use(use: (wholes: Tensor[]) => void): void {
    const isFirst = this.#numUsed === 0;
    if (isFirst && this.#currentVersions().join() !== this.#versions.join())
      throw new Error(
        "A sharded parameter was changed between the forward pass and its backward pass. Call backward() before step().",
      );
    const wholes = this.#wholes();
    if (isFirst) {
      afterBackward(this.#endBackward);
      let next = this.previous;
      while (next && next.#numUsed >= next.#numUses) next = next.previous;
      next?.prefetch();
      if (next) afterBackward(next.#endBackward);
    }
    use(wholes);
    if (++this.#numUsed >= this.#numUses) this.free();
  }

  #wholes(): Tensor[] {
    this.prefetch();
    return this.#gatherings!.map((gathering) => (gathering.wait(), gathering.whole));
  }

  #currentVersions(): number[] {
    return this.#parameters.map(({ local }) => addon.versionOf(handleOf(local)));
  }
}

stateRecorders.push(() => (entered.length > 0 ? Pass.record() : undefined));
