/** How to call a collective on float32 data, and what it must give. */
export interface Workload {
  /** Whether the input and the output are the whole message, or one rank's share of it. */
  input: "whole" | "share";
  output: "whole" | "share" | "in place";
  /** What each link carries for each byte of the message, as in NCCL's "bus bandwidth". */
  busFactor(ranks: number): number;
  expected(index: number, place: { rank: number; ranks: number; share: number; calls: number }): number;
}

export function inputValue(rank: number, index: number): number {
  return rank + 1 + (index % 8);
}

function sumOfInputs(ranks: number, index: number): number {
  return ranks * inputValue(0, index) + (ranks * (ranks - 1)) / 2;
}

const allButOurs = (ranks: number) => (ranks - 1) / ranks;

export const workloads = {
  // Each call starts from the last one's result, so checking the final values checks every call.
  allReduce: {
    input: "whole",
    output: "in place",
    busFactor: (ranks) => 2 * allButOurs(ranks),
    expected: (index, { ranks, calls }) => sumOfInputs(ranks, index) * ranks ** (calls - 1),
  },
  broadcast: {
    input: "whole",
    output: "in place",
    busFactor: () => 1,
    expected: (index) => inputValue(0, index),
  },
  allGather: {
    input: "share",
    output: "whole",
    busFactor: allButOurs,
    expected: (index, { share }) => inputValue(Math.floor(index / share), index % share),
  },
  reduceScatter: {
    input: "whole",
    output: "share",
    busFactor: allButOurs,
    expected: (index, { rank, ranks, share }) => sumOfInputs(ranks, rank * share + index),
  },
  allToAll: {
    input: "whole",
    output: "whole",
    busFactor: allButOurs,
    expected: (index, { rank, share }) =>
      inputValue(Math.floor(index / share), rank * share + (index % share)),
  },
} satisfies Record<string, Workload>;

export type CollectiveName = keyof typeof workloads;
