import { randn, randnLike, type Tensor } from "../../torch/index.js";
import type { Privacy } from "../config/privacy.js";

/** Bounds a client's update and adds its noise, in place. Returns the weight that the client may reveal. */
export function privatize_(update: Tensor, weight: number, { maxGrad, local }: Privacy): number {
  const norm = update.norm(2, { dtype: "float64" }).item();
  // Where there is noise, FLUTE also scales a short update up to the bound.
  if (norm > (local ? 0 : maxGrad)) update.mul_(maxGrad / norm);
  if (!local) return weight;
  update.add_(randnLike(update), { alpha: local.deviation });
  if (!local.weight) return weight;

  const { scaler, min, max } = local.weight;
  const noisy = Math.min(weight * scaler, max) + local.deviation * randn([]).item();
  return Math.min(Math.max(noisy, min), max) / scaler;
}

function globalDeviation({ globalSigma, maxGrad }: Privacy, clients: number): number {
  return (globalSigma * maxGrad) / clients;
}

export function addGlobalNoise_(average: Tensor, clients: number, privacy: Privacy): void {
  if (privacy.globalSigma > 0) average.add_(randnLike(average), { alpha: globalDeviation(privacy, clients) });
}

/** All the noise in a round's weighted average, over the most that one client can move it. */
export function noiseMultiplier(weights: number[], privacy: Privacy): number {
  const total = weights.reduce((sum, weight) => sum + weight);
  const shares = weights.map((weight) => weight / total);
  const { deviation = 0, sensitivity = privacy.maxGrad } = privacy.local ?? {};
  const fromClients = deviation * Math.sqrt(shares.reduce((sum, share) => sum + share ** 2, 0));
  const largestShare = shares.reduce((largest, share) => Math.max(largest, share));
  return Math.hypot(fromClients, globalDeviation(privacy, weights.length)) / (sensitivity * largestShare);
}
