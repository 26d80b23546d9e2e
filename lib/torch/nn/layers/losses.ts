import { readSettings, type Settings, type Values } from "../../settings.js";
import { isTensor, type Tensor } from "../../tensor.js";
import { ctcLoss, type Lengths } from "../functional/ctc.js";
import * as F from "../functional/losses.js";
import { Module } from "../module.js";

type Kind = keyof typeof F.lossSettings;

/** Class weights are buffers, so that they move and are saved with the loss. */
abstract class Loss<K extends Kind> extends Module {
  readonly options: F.LossOptions<K>;

  constructor(kind: K, options: unknown) {
    super();
    const values: Values<Settings> = readSettings(new.target.name, F.lossSettings[kind], [options]);
    for (const [name, value] of Object.entries(values)) {
      if (isTensor(value)) values[name] = this.registerBuffer(name, value);
    }
    this.options = values as F.LossOptions<K>;
  }
}

export class CrossEntropyLoss extends Loss<"crossEntropy"> {
  constructor(options?: F.LossOptions<"crossEntropy">) {
    super("crossEntropy", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.crossEntropy(input, target, this.options);
  }
}

export class NLLLoss extends Loss<"nll"> {
  constructor(options?: F.LossOptions<"nll">) {
    super("nll", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.nllLoss(input, target, this.options);
  }
}

export class MSELoss extends Loss<"plain"> {
  constructor(options?: F.LossOptions<"plain">) {
    super("plain", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.mseLoss(input, target, this.options);
  }
}

export class L1Loss extends Loss<"plain"> {
  constructor(options?: F.LossOptions<"plain">) {
    super("plain", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.l1Loss(input, target, this.options);
  }
}

export class SmoothL1Loss extends Loss<"smoothL1"> {
  constructor(options?: F.LossOptions<"smoothL1">) {
    super("smoothL1", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.smoothL1Loss(input, target, this.options);
  }
}

export class HuberLoss extends Loss<"huber"> {
  constructor(options?: F.LossOptions<"huber">) {
    super("huber", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.huberLoss(input, target, this.options);
  }
}

export class BCELoss extends Loss<"bce"> {
  constructor(options?: F.LossOptions<"bce">) {
    super("bce", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.binaryCrossEntropy(input, target, this.options);
  }
}

export class BCEWithLogitsLoss extends Loss<"bceWithLogits"> {
  constructor(options?: F.LossOptions<"bceWithLogits">) {
    super("bceWithLogits", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.binaryCrossEntropyWithLogits(input, target, this.options);
  }
}

export class KLDivLoss extends Loss<"klDiv"> {
  constructor(options?: F.LossOptions<"klDiv">) {
    super("klDiv", options);
  }

  forward(input: Tensor, target: Tensor): Tensor {
    return F.klDiv(input, target, this.options);
  }
}

export class CTCLoss extends Loss<"ctc"> {
  constructor(options?: F.LossOptions<"ctc">) {
    super("ctc", options);
  }

  forward(logProbs: Tensor, targets: Tensor, inputLengths: Lengths, targetLengths: Lengths): Tensor {
    return ctcLoss(logProbs, targets, inputLengths, targetLengths, this.options);
  }
}
