/** `optimizer_config` and `annealing_config`, each read into a function that makes the thing. */
import { optim, type Tensor } from "../../torch/index.js";
import { AdamW, Lamb, Lars, LarsSgd } from "../training/optimizers.js";
import type { Section } from "./section.js";
import { refuseUnread } from "./unread.js";

const { LambdaLR, MultiStepLR, ReduceLROnPlateau, StepLR } = optim.lrScheduler;

export type MakeOptimizer = (parameters: Tensor[], lr: number) => optim.Optimizer;
export type Schedule = optim.lrScheduler.LRScheduler | optim.lrScheduler.ReduceLROnPlateau;

const nonNegative = { min: 0 };

function readMomentum(section: Section) {
  const momentum = section.number("momentum", nonNegative) ?? 0;
  const dampening = section.number("dampening") ?? 0;
  const nesterov = section.boolean("nesterov") ?? false;
  if (nesterov && (momentum === 0 || dampening !== 0)) {
    section.fail("nesterov", "needs a momentum above 0, and no dampening.");
  }
  return { momentum, dampening, nesterov };
}

function readMoments(section: Section, defaultEps: number) {
  const [first, second, ...more] = section.numbers("betas", nonNegative) ?? [0.9, 0.999];
  if (!(first! < 1 && second! < 1) || more.length > 0) section.fail("betas", "must be two numbers below 1.");
  return { betas: [first!, second!] as const, eps: section.number("eps", nonNegative) ?? defaultEps };
}

function ignoreAmsgrad(section: Section, type: string): void {
  if (section.boolean("amsgrad")) section.warn("amsgrad", `has no effect on ${type}, as in FLUTE.`);
}

function maker<Options extends object>(
  Kind: new (parameters: Tensor[], options: NoInfer<Options> & { lr: number }) => optim.Optimizer,
  options: Options,
): MakeOptimizer {
  return (parameters, lr) => new Kind(parameters, { ...options, lr });
}

const OPTIMIZERS: Record<string, (section: Section, weightDecay: number) => MakeOptimizer> = {
  sgd: (section, weightDecay) => maker(optim.SGD, { weightDecay, ...readMomentum(section) }),
  lars: (section, weightDecay) => maker(Lars, { weightDecay, ...readMomentum(section) }),
  LarsSGD(section, weightDecay) {
    const { momentum, nesterov, dampening } = readMomentum(section);
    if (dampening !== 0) section.warn("dampening", "has no effect on LarsSGD, as in FLUTE.");
    return maker(LarsSgd, { weightDecay, momentum, nesterov });
  },
  adam(section, weightDecay) {
    const amsgrad = section.boolean("amsgrad") ?? false;
    return maker(optim.Adam, { weightDecay, amsgrad, ...readMoments(section, 1e-8) });
  },
  adamW(section, weightDecay) {
    ignoreAmsgrad(section, "adamW");
    const correctBias = section.boolean("correct_bias") ?? true;
    return maker(AdamW, { weightDecay, correctBias, ...readMoments(section, 1e-6) });
  },
  adamax(section, weightDecay) {
    ignoreAmsgrad(section, "adamax");
    return maker(optim.Adamax, { weightDecay, ...readMoments(section, 1e-8) });
  },
  lamb: (section, weightDecay) => maker(Lamb, { weightDecay, ...readMoments(section, 1e-6) }),
};

export function readOptimizer(section: Section): { make: MakeOptimizer; lr: number | undefined } {
  const type = section.choice("type", Object.keys(OPTIMIZERS)) ?? "sgd";
  const make = OPTIMIZERS[type]!(section, section.number("weight_decay", nonNegative) ?? 0);
  const lr = section.number("lr", { above: 0 });
  refuseUnread(section, type);
  return { make, lr };
}

type MakeSchedule = (optimizer: optim.Optimizer) => Schedule;

const SCHEDULES: Record<string, (section: Section) => MakeSchedule> = {
  step_lr(section) {
    const stepSize = Math.floor(section.number("step_size", { min: 1 }) ?? section.missing("step_size"));
    const gamma = section.number("gamma", nonNegative) ?? 0.1;
    return (optimizer) => new StepLR(optimizer, { stepSize, gamma });
  },
  multi_step_lr(section) {
    const rounds = section.numbers("milestones", nonNegative) ?? section.missing("milestones");
    const gamma = section.number("gamma", nonNegative) ?? 0.1;
    return (optimizer) => new MultiStepLR(optimizer, { milestones: rounds.map(Math.floor), gamma });
  },
  "rampup-keep-expdecay-keep"(section) {
    const peak = section.number("peak_lr", { above: 0 }) ?? 1e-3;
    const floor = section.number("floor_lr", { above: 0, max: peak }) ?? 1e-5;
    const rampEnd = section.integer("sr", nonNegative) ?? 1000;
    const decayStart = section.integer("si", { min: rampEnd }) ?? 40_000;
    const decayEnd = section.integer("sf", { min: decayStart }) ?? 160_000;
    const rateAt = (step: number) => {
      if (step < decayStart) return step < rampEnd ? (peak * step) / rampEnd : peak;
      return step < decayEnd
        ? peak * (floor / peak) ** ((step - decayStart) / (decayEnd - decayStart))
        : floor;
    };
    return (optimizer) => new LambdaLR(optimizer, (step) => rateAt(step) / optimizer.defaults.lr);
  },
  val_loss(section) {
    section.choice("mode", ["min"]);
    const options = {
      factor: section.number("factor", { min: 0, below: 1 }),
      patience: section.integer("patience", nonNegative),
      threshold: section.number("threshold", nonNegative),
      cooldown: section.integer("cooldown", nonNegative),
      minLr: section.number("min_lr", nonNegative),
    };
    return (optimizer) => new ReduceLROnPlateau(optimizer, options);
  },
};

export function readSchedule(section: Section): { make: MakeSchedule; needsValidation: boolean } | undefined {
  const type = section.choice("type", Object.keys(SCHEDULES));
  if (type === undefined) return section.unread().length > 0 ? section.missing("type") : undefined;
  // An epoch of the server is one round, so every interval means the same.
  section.string("step_interval");
  const make = SCHEDULES[type]!(section);
  // FLUTE's schema demands these two of every schedule.
  for (const key of section.unread().filter((key) => key === "gamma" || key === "step_size")) {
    section.warn(key, `has no effect on ${type}.`);
    section.raw(key);
  }
  refuseUnread(section, type);
  return { make, needsValidation: type === "val_loss" };
}
