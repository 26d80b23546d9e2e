// Sampling an image at points of one's choice. In a grid, -1 and 1 are the image's edges.

import { checkInteger, invalidArgument } from "../../../support/validation/arguments.js";
import { publicOperator } from "../../dispatch/operator.js";
import { flag, oneOf, readSettings, type Trailing } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";
import { checkShape } from "../sizes.js";

const sample = publicOperator("grid_sampler");
const generate = publicOperator("affine_grid_generator");

/** In the order of libtorch's codes. */
const MODES = ["bilinear", "nearest", "bicubic"] as const;
const PADDINGS = ["zeros", "border", "reflection"] as const;

const corners = { alignCorners: flag(false) };
const sampling = { mode: oneOf(...MODES), paddingMode: oneOf(...PADDINGS), ...corners };

/** libtorch's CPU kernel for these paddings indexes with a coordinate that is NaN, or that overflows into one. */
function checkCoordinates(grid: Tensor, paddingMode: string): void {
  if (paddingMode === "zeros" || grid.isCuda || grid.numel() === 0) return;
  const largest = grid.detach().abs().max().item();
  if (largest <= 2 ** 64) return;
  throw new RangeError(`The grid holds ${largest}, which the paddingMode "${paddingMode}" cannot place.`);
}

/** `input` is `[N, C, H, W]` and `grid` is `[N, H′, W′, 2]`, with x first. Volumes have a depth, and 3 coordinates. */
export function gridSample(
  input: Tensor,
  grid: Tensor,
  ...args: Trailing<typeof sampling, ["mode", "paddingMode", "alignCorners"]>
): Tensor {
  const { mode, paddingMode, alignCorners } = readSettings("gridSample()", sampling, args);
  checkTensor("the grid", grid);
  checkCoordinates(grid, paddingMode);
  return sample(input, grid, MODES.indexOf(mode), PADDINGS.indexOf(paddingMode), alignCorners) as Tensor;
}

/** The grid that applies a batch of affine matrices. `size` is that of the sampled result. */
export function affineGrid(
  theta: Tensor,
  size: readonly number[],
  ...args: Trailing<typeof corners, ["alignCorners"]>
): Tensor {
  const { alignCorners } = readSettings("affineGrid()", corners, args);
  if (!Array.isArray(size) || (size.length !== 4 && size.length !== 5))
    throw invalidArgument("size", "[N, C, H, W] or [N, C, D, H, W]", size);
  for (const each of size) checkInteger("each of size", each, 1);
  checkShape("theta", theta, [size[0] as number, size.length - 2, size.length - 1]);
  if (!theta.isFloatingPoint()) throw invalidArgument("the dtype of theta", "a float's", theta.dtype);
  return generate(theta, size, alignCorners) as Tensor;
}
