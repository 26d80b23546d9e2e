import type { Tensor } from "../../torch/index.js";

/**
 * Zeroes the elements whose magnitude is at or below the quantile `threshold`, and snaps the others to the nearest
 * of 2^bits even levels between the least and the greatest.
 */
export function quantize_(values: Tensor, threshold: number, bits: number): void {
  if (values.numel() === 0) return;
  const magnitudes = values.abs();
  const place = Math.floor(Math.min(threshold, 1) * (values.numel() - 1));
  const isSmall = magnitudes.le(magnitudes.flatten().kthvalue(place + 1).values);
  const least = values.min().item();
  const step = (values.max().item() - least) / (2 ** bits - 1);
  if (step > 0) values.copy_(values.double().sub(least).div_(step).round_().mul_(step).add_(least));
  values.maskedFill_(isSmall, 0);
}
