import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { inOwnProcess, lateGrowth } from "../../helpers/memory.js";

const { nn, optim } = torch;

test("20,000 training steps with no dispose() and no await hold memory flat", async () => {
  const growth = await inOwnProcess(() => {
    const model = new nn.Sequential(new nn.Linear(128, 64), new nn.ReLU(), new nn.Linear(64, 10));
    const optimizer = new optim.SGD(model.parameters(), { lr: 0.01, momentum: 0.9 });
    const [data, labels] = [torch.randn([64, 128]), torch.randint(10, [64])];
    // A step drops about 100 KiB, so a leak would add 1.5 GiB.
    return lateGrowth(20_000, () => {
      optimizer.zeroGrad();
      nn.functional.crossEntropy(model.forward(data.clone()), labels).backward();
      optimizer.step();
    });
  });
  expect(growth).toBeLessThan(40);
});

test("so does a forward-only loop beside a 500 MB heap, though only a scalar holds each graph", async () => {
  const { growth, heapMb, tensorsMb } = await inOwnProcess(() => {
    const ballast = Array.from({ length: 5200 }, () =>
      Array.from({ length: 2000 }, (_, id) => ({ id, a: id })),
    );
    const before = process.memoryUsage();
    const weight = torch.ones([256, 1024], { requiresGrad: true });
    const recent: torch.Tensor[] = [];
    // Each graph holds 3 MiB, and lives just long enough to be promoted out of the young generation.
    const growth = lateGrowth(2000, () => {
      recent.push(weight.mul(weight).relu().mul(weight).relu().sum());
      if (recent.length > 8) recent.shift();
    });
    const tensorsMb = process.resourceUsage().maxRSS / 1024 - before.rss / 2 ** 20;
    return { growth, tensorsMb, heapMb: before.heapUsed / 1e6, kept: ballast.length };
  });
  expect(heapMb).toBeGreaterThan(490);
  expect(growth).toBeLessThan(60);
  expect(tensorsMb).toBeLessThan(400);
});

test("tensors that are still reachable survive every collection", () => {
  const kept = Array.from({ length: 300 }, (_, index) => {
    torch.empty([1 << 20]);
    return torch.ones([1000]).mul(index).narrow(0, 999, 1);
  });
  expect(kept.map((tensor) => tensor.item())).toEqual(kept.map((_, index) => index));
});

test("an allocation that cannot succeed is an error", () => {
  expect(() => torch.empty([2 ** 50])).toThrow(expect.objectContaining({ code: "ERR_OUT_OF_MEMORY" }));
});
