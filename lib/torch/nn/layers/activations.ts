import {
  integer,
  oneOf,
  factorySettings,
  readSettings,
  real,
  type Settings,
  type Trailing,
} from "../../settings.js";
import type { Tensor } from "../../tensor.js";
import * as F from "../functional/activations.js";
import { constant_ } from "../init.js";
import { Module } from "../module.js";
import { emptyParameter, type Parameter } from "../parameter.js";
import { Stateless } from "./stateless.js";

abstract class Overwriting extends Stateless<typeof F.inPlace> {
  constructor(...args: Trailing<typeof F.inPlace, ["inplace"]>) {
    super(F.inPlace, args);
  }
}

abstract class Fixed extends Stateless<Settings> {
  constructor(...args: []) {
    super({}, args);
  }
}

export class ReLU extends Overwriting {
  forward(input: Tensor): Tensor {
    return F.relu(input, this.options);
  }
}

export class ReLU6 extends Overwriting {
  forward(input: Tensor): Tensor {
    return F.relu6(input, this.options);
  }
}

export class SELU extends Overwriting {
  forward(input: Tensor): Tensor {
    return F.selu(input, this.options);
  }
}

export class SiLU extends Overwriting {
  forward(input: Tensor): Tensor {
    return F.silu(input, this.options);
  }
}

export class Mish extends Overwriting {
  forward(input: Tensor): Tensor {
    return F.mish(input, this.options);
  }
}

export class Hardsigmoid extends Overwriting {
  forward(input: Tensor): Tensor {
    return F.hardsigmoid(input, this.options);
  }
}

export class Hardswish extends Overwriting {
  forward(input: Tensor): Tensor {
    return F.hardswish(input, this.options);
  }
}

export class Sigmoid extends Fixed {
  forward(input: Tensor): Tensor {
    return F.sigmoid(input);
  }
}

export class Tanh extends Fixed {
  forward(input: Tensor): Tensor {
    return F.tanh(input);
  }
}

export class LogSigmoid extends Fixed {
  forward(input: Tensor): Tensor {
    return F.logsigmoid(input);
  }
}

export class LeakyReLU extends Stateless<typeof F.leakyReluSettings> {
  constructor(...args: Trailing<typeof F.leakyReluSettings, ["negativeSlope", "inplace"]>) {
    super(F.leakyReluSettings, args);
  }

  forward(input: Tensor): Tensor {
    return F.leakyRelu(input, this.options);
  }
}

export class ELU extends Stateless<typeof F.eluSettings> {
  constructor(...args: Trailing<typeof F.eluSettings, ["alpha", "inplace"]>) {
    super(F.eluSettings, args);
  }

  forward(input: Tensor): Tensor {
    return F.elu(input, this.options);
  }
}

export class Hardtanh extends Stateless<typeof F.hardtanhSettings> {
  constructor(...args: Trailing<typeof F.hardtanhSettings, ["minVal", "maxVal", "inplace"]>) {
    super(F.hardtanhSettings, args);
  }

  forward(input: Tensor): Tensor {
    return F.hardtanh(input, this.options);
  }
}

const gelu = { approximate: oneOf("none", "tanh") };

export class GELU extends Stateless<typeof gelu> {
  constructor(...args: Trailing<typeof gelu, ["approximate"]>) {
    super(gelu, args);
  }

  forward(input: Tensor): Tensor {
    return F.gelu(input, this.options);
  }
}

const softplus = { beta: real(1), threshold: real(20) };

export class Softplus extends Stateless<typeof softplus> {
  constructor(...args: Trailing<typeof softplus, ["beta", "threshold"]>) {
    super(softplus, args);
  }

  forward(input: Tensor): Tensor {
    return F.softplus(input, this.options);
  }
}

const along = { dim: integer(-1) };

abstract class AlongDimension extends Stateless<typeof along> {
  constructor(...args: Trailing<typeof along, ["dim"]>) {
    super(along, args);
  }
}

export class Softmax extends AlongDimension {
  forward(input: Tensor): Tensor {
    return F.softmax(input, this.options.dim);
  }
}

export class LogSoftmax extends AlongDimension {
  forward(input: Tensor): Tensor {
    return F.logSoftmax(input, this.options.dim);
  }
}

export class GLU extends AlongDimension {
  forward(input: Tensor): Tensor {
    return F.glu(input, this.options.dim);
  }
}

const prelu = { numParameters: integer(1, 1), init: real(0.25), ...factorySettings };

export class PReLU extends Module {
  weight: Parameter;

  constructor(...args: Trailing<typeof prelu, ["numParameters", "init"]>) {
    super();
    const options = readSettings("PReLU", prelu, args);
    this.weight = constant_(emptyParameter([options.numParameters], options), options.init);
  }

  forward(input: Tensor): Tensor {
    return F.prelu(input, this.weight);
  }
}
