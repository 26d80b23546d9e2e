import type { Section } from "./section.js";

export interface Privacy {
  /** The bound on the norm of a client's update. */
  maxGrad: number;
  delta: number;
  /** The noise that each client adds. Without it, updates are only clipped. */
  local?: {
    sensitivity: number;
    deviation: number;
    /** Set where the weight depends on the client's data, and so gets noise too. */
    weight?: { scaler: number; min: number; max: number };
  };
  /** The server's noise, as a multiple of `maxGrad` over the number of clients. 0 for none. */
  globalSigma: number;
}

const positive = { above: 0 };

function readWeightBounds(section: Section) {
  const max = section.number("max_weight", positive) ?? section.missing("max_weight");
  const min = section.number("min_weight", { min: 0, max }) ?? section.missing("min_weight");
  return { scaler: section.number("weight_scaler", positive) ?? 1, min, max };
}

export function readPrivacy(section: Section, weightIsPrivate: boolean): Privacy | undefined {
  const isGlobal = section.boolean("enable_global_dp");
  if (!section.boolean("enable_local_dp")) {
    if (!isGlobal) return undefined;
    section.fail(
      "enable_global_dp",
      "needs enable_local_dp, which clips updates. With eps: -1 it only clips.",
    );
  }
  const maxGrad = section.number("max_grad", positive) ?? section.missing("max_grad");
  const delta = section.number("delta", { above: 0, below: 1 }) ?? 1e-7;
  const globalSigma = isGlobal
    ? (section.number("global_sigma", positive) ?? section.missing("global_sigma"))
    : 0;
  const eps = section.number("eps") ?? section.missing("eps");
  if (eps === 0) section.fail("eps", "must be above 0, or below 0 to clip without noise.");
  if (eps < 0) return { maxGrad, delta, globalSigma };

  const weight = weightIsPrivate ? readWeightBounds(section) : undefined;
  const sensitivity = Math.hypot(maxGrad, weight?.max ?? 0);
  const deviation = (sensitivity * Math.sqrt(2 * Math.log(1.25 / delta))) / eps;
  return { maxGrad, delta, globalSigma, local: { sensitivity, deviation, weight } };
}
