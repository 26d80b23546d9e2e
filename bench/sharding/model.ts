import { readFileSync } from "node:fs";
import { nn } from "torch-distributor/torch";

/** With an embedding and a head, 98 million parameters. */
export const [BLOCKS, WIDTH, VOCABULARY] = [12, 768, 8192];

export const block = () =>
  new nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, 0, { batchFirst: true, normFirst: true });

export function kib(field: "VmRSS" | "VmHWM"): number {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync("/proc/self/status", "utf8"))![1]);
}
