import { addon } from "../../addon/addon.js";
import { usesRunState } from "../../support/system/run-state.js";
import { checkOneOf } from "../../support/validation/arguments.js";

// Not as the addon loads, where a bad TORCH_DISTRIBUTOR_MATMUL would look like a broken build.
addon.installKernels();
const initialSetting = process.env.TORCH_DISTRIBUTOR_MATMUL || "fastest";

/**
 * Chooses the kernels behind float32 matrix products, for the whole process.
 *
 * @param setting `"fastest"`, the default, may round differently from Python. `"pytorch"` gives exactly Python's
 *   results.
 *
 * @example
 * torch.backends.cpu.setMatmul("pytorch");
 */
export function setMatmul(setting: "fastest" | "pytorch"): void {
  checkOneOf("the matmul setting", setting, ["fastest", "pytorch"]);
  usesRunState("setMatmul()", () => addon.setMatmul(initialSetting));
  addon.setMatmul(setting);
}
