import { expect, test } from "vitest";
import { checkInteger, checkOneOf, describe } from "#lib/support/validation/arguments.js";
import { checkBoolean, checkedLater } from "#lib/support/validation/checks.js";
import { readOptions } from "#lib/support/validation/options.js";

test("an unknown option suggests the nearest known one, Python's spelling included", () => {
  expect(() =>
    readOptions("SGD", { weight_decay: 1 }, { lr: checkedLater, weightDecay: checkedLater }),
  ).toThrow('Unknown option "weight_decay" for SGD. Did you mean "weightDecay"?');
});

test("an option that is like no known one gets them all", () => {
  const check = (options) => () => readOptions("Adam", options, { lr: checkedLater, amsgrad: checkBoolean });
  expect(check({ learningRate: 1 })).toThrow(/It takes lr, amsgrad\.$/);
  expect(check({ amsgard: 1 })).toThrow(/Did you mean "amsgrad"\?$/);
});

test.each([null, 3, [1]])("options that are %j are refused", (options) => {
  expect(() => readOptions("SGD", options, { lr: checkedLater })).toThrow(
    /the options of SGD to be an object/,
  );
});

test("an integer out of range is a RangeError, and anything else a TypeError", () => {
  expect(() => checkInteger("src", 2, 0, 1)).toThrow(RangeError);
  expect(() => checkInteger("src", "1", 0, 1)).toThrow(
    new TypeError("Expected src to be an integer from 0 to 1, but received '1'."),
  );
});

test("a wrong choice lists the right ones", () => {
  expect(() => checkOneOf("op", "mean", ["sum", "avg"])).toThrow('one of "sum", "avg"');
});

test("a huge value is described in one short line", () => {
  expect(describe({ text: "x\n".repeat(1e5), more: new Float32Array(1e5) })).toMatch(/^.{20,120}$/);
});
