/** Rényi differential privacy of the sampled Gaussian mechanism (Mironov, Talwar and Zhang, 2019). */

/** Checkpoints store a sum for each of these, so a change to them is a new version of that format. */
export const ORDERS = [...Array.from({ length: 62 }, (_, index) => index + 2), 128, 256, 512];

/** The cost of one round at an integer order, with each client taking part at `rate`. */
export function renyiDivergence(order: number, rate: number, noiseMultiplier: number): number {
  const scale = 1 / (2 * noiseMultiplier ** 2);
  if (rate === 1) return order * scale;
  // A binomial expansion, in logarithms because its terms overflow.
  let logBinomial = 0;
  const terms = Array.from({ length: order + 1 }, (_, k) => {
    if (k > 0) logBinomial += Math.log((order - k + 1) / k);
    return logBinomial + k * Math.log(rate) + (order - k) * Math.log1p(-rate) + k * (k - 1) * scale;
  });
  const largest = Math.max(...terms);
  return (largest + Math.log(terms.reduce((sum, term) => sum + Math.exp(term - largest), 0))) / (order - 1);
}

/** The costs so far, for each order, with one more round. */
export function spend(spent: readonly number[], rate: number, noiseMultiplier: number): number[] {
  return ORDERS.map((order, index) => (spent[index] ?? 0) + renyiDivergence(order, rate, noiseMultiplier));
}

export function epsilonOf(spent: readonly number[], delta: number): number {
  return Math.min(...spent.map((cost, index) => cost - Math.log(delta) / (ORDERS[index]! - 1)));
}
