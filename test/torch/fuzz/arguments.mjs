// Random arguments for a call. Most fit one another, so that the call gets past the first checks to the kernel.
import { dtypes } from "#lib/torch/dtype.js";
import * as torch from "torch-distributor/torch";

const hugeIntegers = [
  2 ** 31 - 1,
  2 ** 31,
  -(2 ** 31),
  2 ** 32,
  2 ** 40,
  -(2 ** 53 - 1),
  2n ** 62n,
  2n ** 63n - 1n,
  -(2n ** 63n),
];
const oddFloats = [NaN, Infinity, -Infinity, 1e300, -1e300, 1e-320, 1e10];
const strings =
  `none mean sum prod amax amin add multiply floor trunc left right linear lower nearest ij xy fro nuc L U
  bilinear bicubic area constant reflect replicate circular same valid tanh reduced complete r ortho forward gels gelsy gelsd gelss ii ij,jk->ik ...i,i ii->i i->ii -> é`.split(
    /\s+/,
  );

export class Arguments {
  #state;

  /** `wildness` is the chance that a number is huge or not finite. */
  constructor(seed, wildness) {
    this.#state = Math.imul(seed, 0x9e3779b1);
    this.wildness = wildness ?? this.pick([0.02, 0.2, 0.6]);
    this.dtype = this.chance(0.55) ? this.pick(["float32", "float64", "int64"]) : this.anyDType();
    this.shape = this.anyShape();
  }

  /** A Weyl sequence through MurmurHash3's finaliser. */
  random() {
    let bits = (this.#state = (this.#state + 0x6d2b79f5) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  chance = (probability) => this.random() < probability;
  pick = (choices) => choices[Math.floor(this.random() * choices.length)];
  list = (item, lengths = [0, 1, 1, 2, 2, 2, 3, 4]) => Array.from({ length: this.pick(lengths) }, item);
  anyDType = () => this.pick(Object.keys(dtypes));
  integer = () =>
    this.chance(this.wildness) ? this.pick(hugeIntegers) : this.pick([-2, -1, -1, 0, 0, 0, 1, 1, 2, 2, 3, 7]);
  float = () =>
    this.chance(this.wildness) ? this.pick(oddFloats) : this.pick([-1, -0.5, 0, 0.3, 0.5, 1, 2, 3.5]);
  scalar = () => this.pick([this.integer, this.integer, this.float, this.float, () => this.chance(0.5)])();

  anyShape() {
    const side = this.pick([0, 1, 2, 3, 3, 5]);
    return this.chance(0.4)
      ? this.list(() => side, [0, 1, 2, 2, 2, 3, 3, 4, 5])
      : this.list(() => this.pick([0, 1, 1, 2, 2, 3, 3, 4, 9]));
  }

  tensor(name = "") {
    const natural = /^ind|sorter|repeats|target/.test(name)
      ? "int64"
      : /mask|condition/.test(name)
        ? "bool"
        : this.dtype;
    const dtype = this.chance(0.88) ? natural : this.anyDType();
    const shape = this.chance(0.6) ? this.shape : this.chance(0.5) ? this.shape.slice(-1) : this.anyShape();
    const tame = () => this.pick([0, 0, 1, 1, 2]);
    const whole = dtype.includes("int");
    const element = this.chance(0.4) ? tame : whole ? this.integer : this.float;
    const elements = Array.from({ length: shape.reduce((a, b) => a * b, 1) }, element);
    const made = torch.tensor(elements, { shape, dtype: whole ? "int64" : "float64" }).to(dtype);
    if (/^(float|bfloat|complex)/.test(dtype) && this.chance(0.3)) return made.requiresGrad_().clone();
    if (shape.length > 1 && this.chance(0.15)) return made.mT.contiguous().mT;
    if (shape[0] > 0 && this.chance(0.08)) return made.narrow(0, 0, 1).expand(shape);
    return made;
  }

  index = () =>
    this.pick([
      this.integer,
      () => this.pick([null, "...", true, false, ":"]),
      () => `${this.integer()}:${this.integer()}:${this.integer()}`,
      () => this.tensor(this.pick(["index", "mask"])),
      () => this.list(this.integer),
    ])();

  /** The arguments of a call in one of `forms`, with the options last. */
  forOneOf(forms) {
    const positional = [];
    const options = {};
    for (const { type, length, name, keyword, keywordOnly, hasDefault } of this.pick(forms)) {
      if (keyword === "" || (hasDefault && this.chance(keywordOnly ? 0.7 : 0.3))) continue;
      const value = this.ofType(length > 0 && /int/i.test(type) && this.chance(0.5) ? "int" : type, name);
      if (keywordOnly || hasDefault) options[keyword] = value;
      else positional.push(value);
    }
    return Object.keys(options).length > 0 ? [...positional, options] : positional;
  }

  /** `type` is as libtorch writes it. */
  ofType(type, name) {
    if (type.endsWith("?")) return this.chance(0.3) ? null : this.ofType(type.slice(0, -1), name);
    if (type.endsWith("[]")) return this.list(() => this.ofType(type.slice(0, -2), name));
    const makers = {
      Tensor: () => this.tensor(name),
      Operand: () => (name === "self" || this.chance(0.6) ? this.tensor() : this.scalar()),
      Index: this.index,
      Indices: () => this.tensor("indices"),
      int: this.integer,
      SymInt: this.integer,
      float: this.float,
      Scalar: this.scalar,
      bool: () => this.chance(0.5),
      str: () => this.pick(strings),
      ScalarType: this.anyDType,
      Device: () => this.pick(["cpu", "cpu", "cpu", "cpu:3", "cuda:99"]),
      MemoryFormat: () =>
        this.pick(["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"]),
      Generator: () => new torch.Generator(),
    };
    return makers[type]();
  }
}
