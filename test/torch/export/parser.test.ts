import { readFileSync } from "node:fs";
import fc from "fast-check";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { parseExpression } from "#lib/torch/export/expressions.js";
import { FormatError } from "#lib/torch/files/input.js";
import { collectWarnings } from "../../helpers/warnings.js";
import { edited, fixture, parts, written } from "./files.js";

/** Raise it for a longer search. */
const numRuns = Number(process.env.TORCH_DISTRIBUTOR_TEST_RUNS ?? 100);
const seeded = { seed: 16, numRuns };
const sizes = (...values) => values.map((size) => ({ as_int: size }));
const nodeOf = ({ program }) => program.graph_module.graph.nodes[0];

function claim(shape, strides) {
  return ({ program, weights }) => {
    const meta = { sizes: sizes(...shape), strides: sizes(...strides) };
    Object.assign(weights.config["head.weight"].tensor_meta, meta);
    Object.assign(program.graph_module.graph.tensor_values.p_head_weight, meta);
  };
}

test.each([
  ["version 9.0, and only 8.x", ({ program }) => (program.schema_version = { major: 9, minor: 0 })],
  [
    "operator 'torch.ops.aten.conv9d.default'",
    (json) => (nodeOf(json).target = "torch.ops.aten.conv9d.default"),
  ],
  ["operator 'torch.ops.higher_order.scan'", (json) => (nodeOf(json).target = "torch.ops.higher_order.scan")],
  ["the argument 'novel'", (json) => nodeOf(json).inputs.push({ name: "novel", arg: { as_int: 1 } })],
  ["the kind 'as_custom_obj'", (json) => (nodeOf(json).inputs[0].arg = { as_custom_obj: {} })],
  ["'later' is used before it is made", (json) => (nodeOf(json).inputs[0].arg.as_tensor.name = "later")],
  ["has 'open', which is not supported", ({ program }) => program.guards_code.push("open(1) == 1")],
  ["dtype numbered 33", ({ weights }) => (weights.config["head.bias"].tensor_meta.dtype = 33)],
  ["'head.bias' is a pickled", ({ weights }) => (weights.config["head.bias"].use_pickle = true)],
  ["no data for 'head.bias'", ({ weights }) => delete weights.config["head.bias"]],
  ["needs 4398046511104 bytes, and only 64 are stored", claim([2 ** 20, 2 ** 20], [2 ** 20, 1])],
  ["needs 4398046511104 bytes, and only 64 are stored", claim([2 ** 20, 2 ** 20], [0, 0])],
  ["needs 68 bytes", ({ weights }) => (weights.config["head.weight"].tensor_meta.storage_offset.as_int = 1)],
])("a file is refused with: %s", async (message, edit) => {
  await expect(torch.export.load(await edited(edit))).rejects.toMatchObject({
    code: "ERR_INVALID_EXPORT",
    message: expect.stringContaining(message),
  });
});

test("a file in another format gets the name of its loader, and the other way round", async () => {
  const path = written("");
  await torch.saveSafetensors(path, { x: torch.zeros([1]) });
  await expect(torch.export.load(path)).rejects.toThrow("torch.loadSafetensors()");
  expect(() => torch.jit.load(fixture("classifier"))).toThrow("torch.export.load()");
});

describe("whatever is done to a file, it loads or is refused as invalid", () => {
  const whole = readFileSync(fixture("classifier"));
  const outcome = (path) =>
    torch.export.load(path).then(
      (model) => model.stateDict() && "loaded",
      (error) => error.code ?? error,
    );
  const fair = /^(loaded|ERR_INVALID_EXPORT)$/;

  test("cut short", async () => {
    const cut = async (length) => {
      expect(await outcome(written(whole.subarray(0, length)))).toBe("ERR_INVALID_EXPORT");
    };
    await fc.assert(fc.asyncProperty(fc.nat(whole.length - 1), cut), seeded);
  });

  test("with a byte changed", async () => {
    collectWarnings();
    const change = async (fromEnd, byte) => {
      const bytes = Buffer.from(whole);
      bytes[whole.length - 1 - fromEnd] = byte;
      expect(await outcome(written(bytes))).toMatch(fair);
    };
    await fc.assert(
      fc.asyncProperty(fc.oneof(fc.nat(2000), fc.nat(whole.length - 1)), fc.nat(255), change),
      seeded,
    );
  });

  test("with any value in place of one in its JSON", async () => {
    const placesIn = (holder) =>
      Object.entries(holder).flatMap(([key, value]) => [
        [holder, key],
        ...(value instanceof Object ? placesIn(value) : []),
      ]);
    const index = fc.nat(placesIn(parts()).length - 1).chain(fc.constant);
    const value = fc.oneof(
      fc.jsonValue({ maxDepth: 1 }),
      fc.constantFrom(undefined, -1, 0, 2 ** 53, "__proto__", "a..b", "head"),
    );
    const change = async (at, replacement) => {
      const path = await edited((json) => {
        const [holder, key] = placesIn(json)[at];
        holder[key] = replacement;
      });
      expect(await outcome(path)).toMatch(fair);
    };
    await fc.assert(fc.asyncProperty(index, value, change), { ...seeded, unbiased: true });
  });
});

describe("a condition on sizes", () => {
  const evaluate = (text) => parseExpression(text).evaluate(() => 7);

  test.each([
    ["-7 // 2 + -7 % 3", -2],
    ["-2 ** 2 + 2 ** 3 ** 2", 508],
    ["10 - 3 - 2 * 2", 3],
    ["not 1 == 2 and 0 or 3 < 2", 0],
    ["max(1, math.ceil(L['x']['a'][0].size()[1] / 2)) + round(2.5)", 6],
    ["Add(Mul(Integer(2), Symbol('s7', positive=True, integer=True)), Integer(-1))", 13],
  ])("%s is Python's %d", (text, value) => expect(evaluate(text)).toBe(value));

  test("has JavaScript's value, where the two languages agree", () => {
    const term = fc.tuple(fc.constantFrom("+", "-"), fc.array(fc.nat(20), { minLength: 1, maxLength: 4 }));
    const property = fc.property(fc.array(term, { minLength: 1 }), (terms) => {
      const text = terms.map(([sign, factors]) => `${sign} ${factors.join(" * ")}`).join(" ");
      const values = terms.map(([sign, factors]) => factors.reduce((a, b) => a * b, Number(`${sign}1`)));
      expect(evaluate(`0 ${text}`)).toBe(values.reduce((a, b) => a + b, 0));
    });
    fc.assert(property, seeded);
  });

  test("of any tokens is parsed or refused", () => {
    const token = fc.constantFrom(..."( ) [ ] , L 'x' .size 1 - ** // == not and max Symbol if".split(" "));
    const property = fc.property(fc.array(token), (tokens) => {
      let outcome;
      try {
        outcome = typeof evaluate(tokens.join(" "));
      } catch (error) {
        outcome = error instanceof FormatError ? "refused" : error;
      }
      expect(["number", "refused"]).toContain(outcome);
    });
    fc.assert(property, { ...seeded, numRuns: 5 * numRuns });
  });
});
