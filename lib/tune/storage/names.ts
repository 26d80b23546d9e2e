/** The names in a sweep's folder, which follow Ray Tune's. */
import { stringifyJson } from "../../support/records/json.js";
import { type Config, flatten } from "../../support/records/values.js";

export const TrialFile = {
  reports: "result.json",
  config: "params.json",
  progress: "progress.csv",
  errors: "error.txt",
} as const;

const MAX_LABEL_LENGTH = 130;

/** Such as 2026-03-14_09-26-53, in local time. */
export function dateLabel(date = new Date()): string {
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 19).replace("T", "_").replaceAll(":", "-");
}

export const safeName = (text: string): string =>
  text.replaceAll(/[^\w.,=-]+/g, "_").slice(0, MAX_LABEL_LENGTH);

/** The parameters that differ between trials. Of a single trial, all. */
export function variedKeys(configs: readonly Config[]): string[] {
  const seen = new Map<string, { text: string; count: number }>();
  for (const config of configs) {
    for (const [key, value] of flatten(config)) {
      if (value === undefined) continue;
      const text = stringifyJson(value);
      const first = seen.get(key) ?? { text, count: 0 };
      if (first.text === text) first.count++;
      seen.set(key, first);
    }
  }
  return [...seen]
    .filter(([, { count }]) => count < configs.length || configs.length === 1)
    .map(([key]) => key);
}

function valueLabel(value: unknown): string {
  if (typeof value === "number" && !Number.isInteger(value)) return String(Number(value.toPrecision(4)));
  return typeof value === "string" ? value : stringifyJson(value ?? null);
}

/** Such as train_3f2a1_00004_4_lr=0.01,width=64_2026-03-14_09-26-53. */
export function trialFolderName(
  start: string,
  config: Config,
  keys: readonly string[],
  date: string,
): string {
  const flat = flatten(config);
  const values = keys.filter((key) => flat.has(key)).map((key) => `${key}=${valueLabel(flat.get(key))}`);
  return `${safeName(`${start}_${values.sort().join(",")}`)}_${date}`;
}
