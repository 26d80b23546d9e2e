// Times one call under both settings of setMatmul.

import * as torch from "torch-distributor/torch";
import { median } from "./statistics.js";

type Setting = "fastest" | "pytorch";

export function under<Result>(setting: Setting, call: () => Result): Result {
  torch.backends.cpu.setMatmul(setting);
  return call();
}

/** How many times faster a call is under "fastest". */
export function speedup(call: () => void, multiplyAdds: number): number {
  const calls = Math.min(50, Math.ceil(2e6 / multiplyAdds));
  const time = (setting: Setting) => {
    torch.backends.cpu.setMatmul(setting);
    const start = performance.now();
    for (let done = 0; done < calls; done++) call();
    return performance.now() - start;
  };
  const measure = (turns: number) =>
    median(Array.from({ length: turns }, () => time("pytorch") / time("fastest")));
  // Among so many cells some meet a slow spell of the machine, so a close call gets more turns.
  const first = measure(multiplyAdds > 1e8 ? 1 : 5);
  return +(first > 1.05 ? first : measure(multiplyAdds > 1e8 ? 5 : 25)).toFixed(2);
}

export function summary(ratios: number[]): object {
  return {
    cells: ratios.length,
    worst: Math.min(...ratios),
    median: median(ratios),
    best: Math.max(...ratios),
  };
}
