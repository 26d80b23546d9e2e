import { publicOperator } from "../../dispatch/operator.js";
import { flag, optional, optionalTensor, readSettings, real, type Trailing } from "../../settings.js";
import { checkTensor, type Tensor } from "../../tensor.js";

const attend = publicOperator("scaled_dot_product_attention");

const settings = {
  attnMask: optionalTensor,
  dropoutP: real(0, 0, 1),
  isCausal: flag(false),
  scale: optional<number>(real(1).check),
  enableGqa: flag(false),
};

/** Each input is `[..., heads, steps, features]`. In a boolean `attnMask`, true marks the keys that take part. */
export function scaledDotProductAttention(
  query: Tensor,
  key: Tensor,
  value: Tensor,
  ...args: Trailing<typeof settings, ["attnMask", "dropoutP", "isCausal"]>
): Tensor {
  const options = readSettings("scaledDotProductAttention()", settings, args);
  checkTensor("key", key);
  checkTensor("value", value);
  // libtorch's kernel checks neither of these, and would crash.
  const [keys, values] = [key.shape, value.shape];
  if (keys.at(-2) !== values.at(-2) || keys.at(-3) === 0 || values.at(-3) === 0) {
    throw new RangeError(
      `Attention needs at least one head and a value for each key, but key has shape [${keys.join(", ")}] ` +
        `and value [${values.join(", ")}].`,
    );
  }
  return attend(query, key, value, options) as Tensor;
}
