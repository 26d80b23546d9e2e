// Which storages a saved file gets, and where in them each tensor lies.

import { operator } from "../dispatch/operator.js";
import type { Tensor } from "../tensor.js";
import { reachOf, storageIdOf, type View, viewInto, viewOf } from "../views.js";

const resolveNeg = operator("resolve_neg");

export interface Placement extends View {
  /** An index into the storages. */
  storage: number;
}

function rowMajor(shape: readonly number[]): number[] {
  return shape.map((_, dim) => shape.slice(dim + 1).reduce((count, size) => count * (size || 1), 1));
}

/** Views of one storage go on sharing it. Unlike in Python, what lies outside all of them is left out. */
export function place(tensors: Iterable<Tensor>): { storages: Tensor[]; placements: Map<Tensor, Placement> } {
  const groups = new Map<string, { tensor: Tensor; data: Tensor; view: View }[]>();
  for (const tensor of tensors) {
    // A lazily conjugated or negated view differs from what its storage holds.
    const data = resolveNeg(tensor.detach().resolveConj()) as Tensor;
    const key = data.numel() === 0 ? `empty ${groups.size}` : `${storageIdOf(data)} ${data.dtype}`;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push({ tensor, data, view: viewOf(data) });
  }

  const placements = new Map<Tensor, Placement>();
  const storages = [...groups.values()].map((members, storage) => {
    const { data, view: first } = members[0]!;
    const start = members.reduce((least, { view }) => Math.min(least, view.offset), Infinity);
    const length = members.reduce((most, { view }) => Math.max(most, reachOf(view)), 0) - start;
    const isAlone = members.every(({ view }) => JSON.stringify(view) === JSON.stringify(first));
    // A column of a matrix, say, is saved without the elements between its own.
    const isPacked = isAlone && (length <= 0 || data.numel() < length);
    for (const { tensor, view } of members) {
      const layout = isPacked
        ? { offset: 0, strides: rowMajor(view.shape) }
        : { offset: view.offset - start };
      placements.set(tensor, { ...view, ...layout, storage });
    }
    return isPacked ? data : viewInto(data, { offset: start, shape: [length], strides: [1] });
  });
  return { storages, placements };
}
