// Python's arithmetic on sizes. A graph's nodes, its guards and SymPy's expressions each have their own names for it.

export type Calculation = (...operands: number[]) => number | boolean;

const floorDivide = (a: number, b: number) => Math.floor(a / b);
const modulo = (a: number, b: number) => a - b * floorDivide(a, b);

function roundHalfToEven(x: number): number {
  const rounded = Math.round(x);
  return rounded - x === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

/** On two bools, Python's `&` and `|` give a bool. */
function bitwise(combine: (a: bigint, b: bigint) => bigint): Calculation {
  return (a, b) => {
    const bits = Number(combine(BigInt(a), BigInt(b)));
    return typeof a === "boolean" && typeof b === "boolean" ? bits !== 0 : bits;
  };
}

const NAMES: [names: string, calculation: Calculation][] = [
  ["+ _operator.add Add", (...terms) => terms.reduce((sum, term) => sum + term, 0)],
  ["* _operator.mul Mul", (...factors) => factors.reduce((product, factor) => product * factor, 1)],
  ["- _operator.sub", (a, b) => a - b],
  ["/ _operator.truediv Rational IntTrueDiv FloatTrueDiv", (a, b) => a / b],
  ["// _operator.floordiv FloorDiv CleanDiv", floorDivide],
  ["% _operator.mod Mod PythonMod", modulo],
  ["** _operator.pow Pow PowByNatural FloatPow", (a, b) => a ** b],
  ["_operator.lshift", (a, b) => a * 2 ** b],
  ["_operator.rshift", (a, b) => floorDivide(a, 2 ** b)],
  ["_operator.neg", (a) => -a],
  ["_operator.pos torch.sym_float Integer ToFloat cast_symbool_to_symint_guardless", Number],
  ["== _operator.eq", (a, b) => Number(a) === Number(b)],
  ["!= _operator.ne", (a, b) => Number(a) !== Number(b)],
  ["< _operator.lt", (a, b) => a < b],
  ["<= _operator.le", (a, b) => a <= b],
  ["> _operator.gt", (a, b) => a > b],
  [">= _operator.ge", (a, b) => a >= b],
  ["and", (a, b) => Boolean(a && b)],
  ["or", (a, b) => Boolean(a || b)],
  ["not torch.sym_not", (a) => !a],
  ["& _operator.and_", bitwise((a, b) => a & b)],
  ["| _operator.or_", bitwise((a, b) => a | b)],
  ["torch.sym_ite", (condition, a, b) => (condition ? a : b)],
  ["max torch.sym_max Max", Math.max],
  ["min torch.sym_min Min", Math.min],
  ["abs", Math.abs],
  ["round RoundToInt", roundHalfToEven],
  ["math.trunc torch.sym_int TruncToInt", Math.trunc],
  ["math.floor FloorToInt", Math.floor],
  ["math.ceil CeilToInt", Math.ceil],
  ["math.log2", Math.log2],
  ["math.sqrt torch.sym_sqrt torch._sym_sqrt", Math.sqrt],
];

export const calculations: ReadonlyMap<string, Calculation> = new Map(
  NAMES.flatMap(([names, calculation]) => names.split(" ").map((name) => [name, calculation])),
);
