import { addon } from "../addon/addon.js";
import { checkOneOf } from "../support/validation/arguments.js";
import { checkBoolean, choiceOf } from "../support/validation/checks.js";
import { readOptions } from "../support/validation/options.js";
import { dtypes } from "./dtype.js";
import { callSynchronous } from "./synchronous.js";

const defaultDTypes = { cpu: "bfloat16", cuda: "float16" } as const;

type DeviceType = keyof typeof defaultDTypes;

export interface AutocastOptions {
  /** bfloat16 on the CPU and float16 on a GPU, unless given. */
  dtype?: "bfloat16" | "float16";
  enabled?: boolean;
}

/**
 * Runs `fn` in mixed precision, and returns its result. Call `backward()` outside it.
 *
 * @param deviceType `"cpu"`, which computes in bfloat16, or `"cuda"`, which computes in float16.
 * @param fn A synchronous function.
 *
 * @example
 * torch.autocast("cpu", () => lossOf(x)).backward();
 */
export function autocast<Result>(deviceType: DeviceType, fn: () => Result): Result;
/**
 * Runs `fn` in mixed precision, and returns its result. Call `backward()` outside it.
 *
 * @param deviceType `"cpu"` or `"cuda"`.
 * @param options The dtype to compute in, or `enabled: false` for full precision.
 * @param fn A synchronous function.
 *
 * @example
 * torch.autocast("cuda", { dtype: "bfloat16" }, () => lossOf(x)).backward();
 */
export function autocast<Result>(deviceType: DeviceType, options: AutocastOptions, fn: () => Result): Result;
export function autocast<Result>(
  deviceType: DeviceType,
  ...rest: [() => Result] | [AutocastOptions, () => Result]
): Result {
  const [options, fn] = rest.length === 2 ? rest : [{}, rest[0]];
  checkOneOf("the device type", deviceType, ["cpu", "cuda"] as const);
  const { dtype = defaultDTypes[deviceType], enabled = true } = readOptions<AutocastOptions>(
    "autocast()",
    options,
    {
      dtype: choiceOf(["bfloat16", "float16"]),
      enabled: checkBoolean,
    },
  );

  const previous = addon.getAutocast(deviceType);
  addon.setAutocast(deviceType, enabled ? dtypes[dtype].code : null);
  try {
    return callSynchronous("autocast()", fn);
  } finally {
    addon.setAutocast(deviceType, previous);
  }
}

export function isAutocastEnabled(deviceType: DeviceType): boolean {
  checkOneOf("the device type", deviceType, ["cpu", "cuda"] as const);
  return addon.getAutocast(deviceType) !== null;
}
