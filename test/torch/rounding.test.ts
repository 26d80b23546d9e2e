import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { collectWarnings } from "../helpers/warnings.js";

const { DataLoader, defaultCollate } = torch.data;
const DATE = 20240101;

// It comes first, since each warning is given once.
test("nothing is said of what float32 holds, of fractions, of bounds, or under a dtype", () => {
  const warnings = collectWarnings();
  defaultCollate([2 ** 24, 2 ** 30, 0.1, -1e12, 6.02214076e23, Infinity, NaN]);
  expect(defaultCollate([BigInt(DATE)]).toArray()).toEqual([DATE]);
  torch.tensor([123456789.5]);
  torch.tensor([DATE], { dtype: "float32" });
  torch.full([1], DATE, { dtype: "float32" });
  expect(warnings).toEqual([]);
});

test.each([
  [() => [...new DataLoader([{ day: 1 }, { day: DATE }], { batchSize: 2 })], /, in sample\[day\], .*bigints/],
  [() => torch.tensor([[1.5, BigInt(DATE)]]), /tensor\(\).*"int64"/],
  [() => torch.full([1], DATE), /full\(\).*"int64"/],
  [() => torch.where(torch.tensor(true), DATE, 0), /where\(\).*bigints/],
])("an integer that float32 rounds gets one warning, with the fix (%#)", (call, fix) => {
  const warnings = collectWarnings();
  call();
  call();
  expect(warnings).toEqual([expect.stringMatching(/turned 20240101.* into 20240100/)]);
  expect(warnings[0]).toMatch(fix);
});

test("a first row of integers does not truncate the fractions of the next", () => {
  expect(torch.tensor([Int32Array.of(1), Float32Array.of(1.5)]).toArray()).toEqual([[1], [1.5]]);
  expect(torch.tensor([Int32Array.of(1), [2]]).dtype).toBe("int32");
});
