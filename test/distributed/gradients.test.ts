import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { onRanks, withWarnings } from "./helpers/ranks.js";

test("a collective that would lose a gradient warns once, and the documented ways round it do not", async () => {
  const results = await onRanks(2, {}, (group) => {
    const weight = torch.full([1], group.rank + 1, { requiresGrad: true });
    const local = weight.mul(1);
    const quiet = withWarnings(() => {
      torch.noGrad(() => group.broadcastSync(weight.clone().requiresGrad_(), 0));
      group.allGatherObjectSync({ weight });

      const total = local.detach().clone();
      group.allReduceSync(total);
      total.requiresGrad = true;
      total.pow(2).sum().backward();
      const gradient = total.grad!;
      group.allReduceSync(gradient);
      local.backward(gradient);
      return weight.grad!.item();
    });
    // Only the first call of a process warns, so each rank makes a different kind first.
    const calls = [
      () => group.allGatherSync(torch.empty([2]), local),
      () => group.allGatherObjectSync([{ local }]),
    ];
    const first = withWarnings(() => [
      group.allGatherSync(torch.empty([2]), group.rank === 0 ? local : local.detach()),
      group.allGatherObjectSync([{ features: group.rank === 1 ? local : null }]),
    ]);
    const later = withWarnings(() => calls.map((call) => call()));
    return { quiet, warnings: [first.warnings, later.warnings] };
  });

  // Both ranks' losses are (w0 + w1)², so the gradient of their sum is 4 (w0 + w1).
  const expected = {
    quiet: { result: 12, warnings: [] },
    warnings: [[expect.stringContaining("tensor.detach().clone()")], []],
  };
  expect(results).toEqual([expected, expected]);
});
