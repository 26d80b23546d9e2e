import { addon } from "../../addon/addon.js";
import { checkType } from "../../support/validation/arguments.js";
import { enableGrad, isGradEnabled } from "../grad-mode.js";
import { mapTensors } from "../map-tensors.js";
import { collectingAfter } from "../memory.js";
import { restoreState, stateOf } from "../random.js";
import { outsideScope } from "../scope.js";
import { callSynchronous } from "../synchronous.js";
import { handleOf, isDisposed, secondHandle, type Tensor } from "../tensor.js";
import type { Callback } from "./callbacks.js";
import { withPacker } from "./saved-tensors.js";

/** Runs `fn` under some state of the forward pass, such as its random numbers. */
export type Replay = (fn: () => void) => void;

/** Each notes a part of today's state that a recomputation needs again. Sharding adds one. */
export const stateRecorders: (() => Replay | undefined)[] = [];

const AUTOCAST_DEVICES = ["cpu", "cuda"];

const describe = ({ dtype, shape }: Tensor) => `${dtype} [${shape.join(", ")}]`;
const versionOf = (tensor: Tensor) => addon.versionOf(handleOf(tensor));

/** Gives a function that puts autocast and the random numbers of `devices` back as they are now. */
function noteSettings(devices: Iterable<string>): () => void {
  const generators = Array.from(devices, (device) => addon.defaultGenerator(device));
  const states = generators.map(stateOf);
  const autocasts = AUTOCAST_DEVICES.map((type) => addon.getAutocast(type));
  return () => {
    generators.forEach((generator, index) => restoreState(generator, states[index]!));
    AUTOCAST_DEVICES.forEach((type, index) => addon.setAutocast(type, autocasts[index]!));
  };
}

function differs(what: string): Error {
  return new Error(
    `The function given to checkpoint() ran differently when it was recomputed: ${what}. It must do the same each ` +
      "time, so pass it what changes, such as a loop's variable, as an argument.",
  );
}

/** The graph of a recomputation is thrown away, so it need not hold what it saves. */
const DISCARDED: Callback = {
  run() {
    throw new Error("The function given to checkpoint() cannot make a backward pass of its own.");
  },
};

/** One call of `checkpoint`. It stands in for the tensors that autograd saves, and makes them all when one is needed. */
class Recomputation {
  readonly #fn: (...inputs: unknown[]) => unknown;
  readonly #inputs: unknown[];
  /** Those of the inputs, each with its version. They are ours, so the caller may dispose of its own. */
  readonly #versions = new Map<Tensor, number>();
  readonly #devices = new Set(["cpu"]);
  readonly #restoreSettings: () => void;
  readonly #replays = stateRecorders.flatMap((record) => record() ?? []);
  readonly #expected: string[] = [];
  readonly #recomputed = new Map<number, { tensor: Tensor; version: number }>();
  readonly #unreleased = new Set<number>();

  constructor(fn: (...inputs: unknown[]) => unknown, inputs: unknown[]) {
    this.#fn = fn;
    const copies = new Map<Tensor, Tensor>();
    this.#inputs = mapTensors(inputs, (input) => {
      if (isDisposed(input)) return input;
      const copy = copies.get(input) ?? input.detach().requiresGrad_(input.requiresGrad);
      copies.set(input, copy);
      this.#versions.set(copy, versionOf(copy));
      this.#devices.add(input.device);
      return copy;
    }) as unknown[];
    this.#restoreSettings = noteSettings(this.#devices);
  }

  readonly pack = (saved: Tensor): Callback => {
    const index = this.#expected.push(describe(saved)) - 1;
    this.#unreleased.add(index);
    return this.#standInFor(index);
  };

  #standInFor(index: number): Callback {
    return {
      run: (_, answer) => {
        if (!this.#recomputed.has(index)) collectingAfter(() => outsideScope(() => this.#recompute()));
        const { tensor, version } = this.#recomputed.get(index)!;
        if (versionOf(tensor) !== version)
          throw new Error(
            `Inside checkpoint(), a ${describe(tensor)} that the gradient needs was changed in place.`,
          );
        answer([tensor]);
        this.#drop(index);
      },
      onRelease: () => {
        this.#drop(index);
        this.#unreleased.delete(index);
      },
    };
  }

  #drop(index: number): void {
    this.#recomputed.get(index)?.tensor.dispose();
    this.#recomputed.delete(index);
  }

  #recompute(): void {
    for (const [input, version] of this.#versions)
      if (versionOf(input) !== version)
        throw new Error(
          `An input of checkpoint(), a ${describe(input)}, was changed in place. Pass a clone().`,
        );
    let count = 0;
    let mismatch: string | undefined;
    const keep = (saved: Tensor): Callback => {
      const index = count++;
      if (describe(saved) !== this.#expected[index])
        mismatch ??= `it saved a ${describe(saved)} where it had saved ${this.#expected[index] ?? "nothing"}`;
      else if (this.#unreleased.has(index) && !this.#recomputed.has(index))
        this.#recomputed.set(index, { tensor: secondHandle(saved), version: versionOf(saved) });
      return DISCARDED;
    };
    const rerun = () => void enableGrad(() => withPacker(keep, () => this.#fn(...this.#inputs)));
    const restoreSettings = noteSettings(this.#devices);
    this.#restoreSettings();
    try {
      this.#replays.reduceRight((inner: () => void, replay) => () => replay(inner), rerun)();
    } finally {
      restoreSettings();
    }
    if (count < this.#expected.length)
      mismatch ??= `it saved ${count} tensors, and not ${this.#expected.length}`;
    if (mismatch) throw differs(mismatch);
  }
}

/**
 * Saves memory by computing twice. It calls `fn(...inputs)`, but keeps none of the values in between. The backward
 * pass calls `fn` again, with the same random numbers and autocast. That trades about a third more time for most of
 * the activations' memory.
 *
 * @param fn A synchronous function, which must do the same both times.
 * @param inputs Its arguments. Pass here any variable that will have changed by the backward pass.
 *
 * @example
 * let hidden = x;
 * for (const block of model.blocks) hidden = torch.checkpoint((input) => block.forward(input), hidden);
 */
export function checkpoint<Inputs extends unknown[], Result>(
  fn: (...inputs: Inputs) => Result,
  ...inputs: Inputs
): Result {
  checkType("the first argument of checkpoint()", fn, "function");
  const call = () => callSynchronous("checkpoint()", () => fn(...inputs));
  if (!isGradEnabled()) return call();
  const { pack } = outsideScope(() => new Recomputation(fn as (...inputs: unknown[]) => unknown, inputs));
  return collectingAfter(() => withPacker(pack, call));
}
