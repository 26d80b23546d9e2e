// Lets a caller keep autograd from holding the tensors that it saves, and make them again in the backward pass.

import { addon } from "../../addon/addon.js";
import type { Tensor } from "../tensor.js";
import { addCallback, type Callback } from "./callbacks.js";

/** Gets each tensor that is saved, until it returns. A callback that it gives must answer with that tensor's values. */
export type Packer = (tensor: Tensor) => Callback | undefined;

let packer: Packer | undefined;
let packId: number | undefined;

export const hasPacker = (): boolean => packer !== undefined;

function setPacker(next: Packer | undefined): void {
  packId ??= addCallback({
    run([saved], answer) {
      const unpack = packer!(saved!);
      saved!.dispose();
      answer([], unpack && addCallback(unpack));
    },
  });
  packer = next;
  addon.setSavedTensorPacker(next ? packId : null);
}

export function withPacker<Result>(next: Packer, fn: () => Result): Result {
  const previous = packer;
  setPacker(next);
  try {
    return fn();
  } finally {
    setPacker(previous);
  }
}
