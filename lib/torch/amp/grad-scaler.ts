import { invalidArgument } from "../../support/validation/arguments.js";
import { operator } from "../dispatch/operator.js";
import { full } from "../functions.js";
import { zeros } from "../generated/functions.js";
import { withGradients } from "../nn/gradients.js";
import { shards } from "../nn/shards.js";
import type { StateDict } from "../nn/state.js";
import { Optimizer } from "../optim/optimizer.js";
import { checkVersion, readFields, saveFields, versioned } from "../optim/saved.js";
import { flag, integer, readSettings, real, type Setting, type Trailing } from "../settings.js";
import { checkTensor, type Tensor } from "../tensor.js";
import { checkDevice, type Device } from "../dtype.js";

const checkAndUnscale = operator("_amp_foreach_non_finite_check_and_unscale_");

const settings = {
  /** Only for Python's order of arguments: each gradient is checked where it is. */
  device: { fallback: "cuda", check: checkDevice } as Setting<Device>,
  initScale: real(2 ** 16, Number.MIN_VALUE),
  growthFactor: real(2, 1 + Number.EPSILON),
  backoffFactor: real(0.5, Number.MIN_VALUE, 1 - Number.EPSILON),
  growthInterval: integer(2000, 1),
  enabled: flag(true),
};

/** Divides the gradients by `scale`, and gives whether all are finite: on every rank, if they are sharded. */
function unscale(optimizer: Optimizer, scale: number): boolean {
  return withGradients(
    optimizer.paramGroups.flatMap(({ params }) => params),
    (grads, params) => {
      if (grads.some(({ dtype }) => dtype === "float16"))
        throw new TypeError(
          "GradScaler cannot unscale float16 gradients. Keep the parameters in float32, and use autocast().",
        );
      const kindOf = ({ device, dtype }: Tensor) => `${device} ${dtype}`;
      const failures = zeros([1], { device: grads[0]?.device });
      for (const kind of new Set(grads.map(kindOf))) {
        const ofKind = grads.filter((grad) => kindOf(grad) === kind);
        const { device } = ofKind[0]!;
        const found = zeros([1], { device });
        checkAndUnscale(ofKind, found, full([1], 1 / scale, { device, dtype: "float32" }));
        failures.add_(found.to(failures.device));
      }
      for (const group of new Set(params.map((param) => shards.get(param)?.group)))
        group?.allReduceSync(failures);
      return failures.item() === 0;
    },
  );
}

/**
 * Scales the loss up, so that small gradients do not round to zero in float16, and skips a step whose gradients
 * overflow.
 *
 * @example
 * const scaler = new torch.amp.GradScaler();
 * scaler.scale(torch.autocast("cuda", () => lossOf(x))).backward();
 * scaler.step(optimizer);
 * scaler.update();
 */
export class GradScaler {
  private readonly enabled: boolean;
  private readonly state: Record<
    "scale" | "growthFactor" | "backoffFactor" | "growthInterval" | "growthTracker",
    number
  >;
  /** The optimizers that have been unscaled since the last `update()`. */
  private readonly checked = new Map<Optimizer, { isFinite: boolean; hasStepped: boolean }>();

  constructor(
    ...args: Trailing<
      typeof settings,
      ["device", "initScale", "growthFactor", "backoffFactor", "growthInterval", "enabled"]
    >
  ) {
    const { initScale, growthFactor, backoffFactor, growthInterval, enabled } = readSettings(
      "GradScaler",
      settings,
      args,
    );
    this.enabled = enabled;
    this.state = {
      scale: Math.fround(initScale),
      growthFactor,
      backoffFactor,
      growthInterval,
      growthTracker: 0,
    };
  }

  scale(loss: Tensor): Tensor {
    checkTensor("the loss", loss);
    return this.enabled
      ? loss.mul(full([], this.state.scale, { device: loss.device, dtype: "float32" }))
      : loss;
  }

  /** Gives the gradients their true size, as for clipping. `step()` does this unless you have. */
  unscale_(optimizer: Optimizer): void {
    if (!(optimizer instanceof Optimizer))
      throw invalidArgument("the optimizer", "an optim.Optimizer", optimizer);
    if (!this.enabled) return;
    if (this.checked.has(optimizer))
      throw new Error(
        "This optimizer's gradients have been unscaled since the last update(). Call update() after each step.",
      );
    this.checked.set(optimizer, { isFinite: unscale(optimizer, this.state.scale), hasStepped: false });
  }

  /** Calls `optimizer.step()`, unless a gradient is infinite or NaN. */
  step(optimizer: Optimizer): void {
    if (this.checked.get(optimizer)?.hasStepped !== false) this.unscale_(optimizer);
    const check = this.checked.get(optimizer);
    if (check) check.hasStepped = true;
    if (check?.isFinite ?? true) optimizer.step();
  }

  /** Lowers the scale after an overflow, and raises it after `growthInterval` steps without one. */
  update(newScale?: number): void {
    if (!this.enabled) return;
    const { state } = this;
    if (newScale !== undefined) {
      settings.initScale.check("the new scale", newScale);
      state.scale = Math.fround(newScale);
    } else if (this.checked.size === 0) {
      throw new Error("update() comes after step(optimizer), which looks for overflows.");
    } else if ([...this.checked.values()].some(({ isFinite }) => !isFinite)) {
      state.scale = Math.fround(state.scale * state.backoffFactor);
      state.growthTracker = 0;
    } else if (++state.growthTracker >= state.growthInterval) {
      const grown = Math.fround(state.scale * state.growthFactor);
      if (Number.isFinite(grown)) state.scale = grown;
      state.growthTracker = 0;
    }
    this.checked.clear();
  }

  getScale(): number {
    return this.enabled ? this.state.scale : 1;
  }

  isEnabled(): boolean {
    return this.enabled;
  }

  stateDict(): StateDict {
    return versioned(saveFields("", this.state));
  }

  loadStateDict(state: StateDict): void {
    checkVersion("GradScaler", state);
    Object.assign(this.state, readFields("GradScaler", "", this.state, state));
  }
}
