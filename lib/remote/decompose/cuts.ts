/** Where a graph is to be cut. Whether a position is past the graph's end shows only once Python has read it. */
import { checkInteger, invalidArgument } from "../../support/validation/arguments.js";

export interface Cuts {
  /** In rising order. Position n lies after the first n operations. */
  splitPositions?: readonly number[];
  /** In place of positions, each piece's start and end, in order and not overlapping. A negative end counts from the graph's. */
  subgraphRanges?: readonly (readonly [start: number, end: number])[];
  /** What lies before the first position and after the last becomes a piece too. */
  groupHeadAndTail?: boolean;
  /** Each piece returns exactly the next one's arguments. */
  chainStyle?: boolean;
  /** The first piece takes all of the model's arguments, in their order. No effect in chain style. */
  useAllInputs?: boolean;
}

function checkPositions(positions: readonly number[], groupHeadAndTail = false): void {
  for (const [index, position] of positions.entries()) {
    checkInteger("each split position", position, 0);
    if (index > 0 && position <= positions[index - 1]!)
      throw new RangeError(`The split positions must rise, but ${position} follows ${positions[index - 1]}.`);
  }
  if (positions.length === 0) throw new RangeError("Give at least one split position.");
  if (positions.length === 1 && !groupHeadAndTail)
    throw new RangeError(
      "A piece lies between two split positions. Give another, or group the head and the tail.",
    );
}

/** Their order is checked in Python, which knows what a negative end stands for. */
function checkRanges(ranges: readonly unknown[]): void {
  if (ranges.length === 0) throw new RangeError("Give at least one subgraph range.");
  for (const range of ranges) {
    if (!Array.isArray(range) || range.length !== 2 || !range.every(Number.isSafeInteger) || range[0] < 0)
      throw invalidArgument("each subgraph range", "a start and an end, such as [8, 16]", range);
  }
}

export function checkCuts({ splitPositions, subgraphRanges, groupHeadAndTail }: Cuts): void {
  if (splitPositions && subgraphRanges)
    throw new TypeError("Give split positions or subgraph ranges, not both.");
  if (subgraphRanges) checkRanges(subgraphRanges);
  else if (splitPositions) checkPositions(splitPositions, groupHeadAndTail);
  else throw new TypeError("Say where to cut: give split positions or subgraph ranges.");
}
