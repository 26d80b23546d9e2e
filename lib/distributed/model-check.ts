import type { Tensor } from "../torch/tensor.js";
import type { ProcessGroup } from "./process-group.js";
import { codedError } from "./waiting.js";

/** Throws on every rank, naming the first difference, unless all have the same parameters and buffers. */
export function checkSameModel(
  owner: string,
  group: ProcessGroup,
  tensors: [name: string, tensor: Tensor][],
): void {
  const ours = tensors.map(([name, { dtype, shape, requiresGrad }]) => {
    return `"${name}" (${dtype} [${shape.join(", ")}]${requiresGrad ? "" : ", not learnt"})`;
  });
  const [first = [], ...others] = group.allGatherObjectSync(ours);
  for (const [index, theirs] of others.entries()) {
    for (let at = 0; at < Math.max(first.length, theirs.length); at++) {
      if (first[at] === theirs[at]) continue;
      throw codedError(
        "ERR_COLLECTIVE_MISMATCH",
        `${owner} needs the same model on every rank, but where rank ${group.ranks[0]} has ` +
          `${first[at] ?? "nothing more"}, rank ${group.ranks[index + 1]} has ${theirs[at] ?? "nothing more"}.`,
      );
    }
  }
}
