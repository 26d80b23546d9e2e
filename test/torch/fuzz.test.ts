import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { fuzz } from "./fuzz/run.mjs";
import { targets } from "./fuzz/targets.mjs";

test("no random call of a public operator ends the process or resizes an argument", async () => {
  const returned = new Set();
  for await (const { accepted, fault } of fuzz(0, 20 * targets.length)) {
    expect(fault).toBeUndefined();
    for (const name of accepted) returned.add(name);
  }
  expect(returned.size, "operators whose kernel was reached").toBeGreaterThan(0.85 * targets.length);
});

const smallest = torch.tensor([-(2n ** 63n)]);

test.each([
  [() => smallest.div(-1, { roundingMode: "trunc" }), "overflows int64"],
  [
    () => torch.div(2 ** 31, torch.tensor([-1], { dtype: "int32" }), { roundingMode: "trunc" }),
    "overflows int32",
  ],
  [() => smallest.lcm(torch.tensor([-1n])), "overflows int64"],
  [() => torch.repeatInterleave(torch.tensor([2n ** 62n, 2n ** 62n, 2n ** 62n, 2n ** 62n + 1n])), "repeats"],
  [() => torch.ones(1).random_(2n ** 63n - 1n, null), "bounds"],
  [() => torch.eye(2).matrixPower(-(2n ** 63n)), "Expected n"],
  [() => torch.linalg.eigvals(torch.full([9, 9], Infinity)), "infinity"],
])("a call that libtorch would not survive is refused: %#", (call, message) => {
  expect(call).toThrow(message);
});

test("the guards let the calls beside those through", () => {
  const x = torch.tensor([-(2n ** 63n), 7n]);
  const quotients = x.div(torch.tensor([2n ** 62n, -1n]), { roundingMode: "trunc" });
  expect(quotients.toArray()).toEqual([-2, -7]);
  expect(quotients.repeatInterleave(2).gcd(torch.tensor(14n)).toArray()).toEqual([2, 2, 7, 7]);
});
