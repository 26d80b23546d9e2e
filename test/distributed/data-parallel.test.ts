import { collectAll } from "#lib/torch/memory.js";
import { DistributedDataParallel, initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { lossOn, mlp, train } from "./helpers/mlp.js";
import { hostBackends, onRanks, thrownBy, withWarnings } from "./helpers/ranks.js";
import { startRanks } from "./helpers/unsupervised.js";

const { nn } = torch;

class TwoHeads extends nn.Module {
  left = new nn.Linear(2, 1);
  right = new nn.Linear(2, 1);
  idle = new nn.Linear(2, 1);

  forward(x: torch.Tensor) {
    return { heads: [this.left.forward(x), this.right.forward(x)], note: "kept" };
  }
}

describe.each(hostBackends)("%s", (backend) => {
  test("two ranks end with the weights of one process on the joined batches", async () => {
    const alone = mlp(0);
    const expected = train(alone, (step) => lossOn(alone, step, 0, 16).backward());

    const results = await onRanks(2, { backend }, (group) => {
      const plain = new DistributedDataParallel(mlp(group.rank));
      const options = { bucketCapMb: 0.001, gradientAsBucketView: true };
      const accumulating = new DistributedDataParallel(mlp(group.rank), options);
      const start = 8 * group.rank;
      return [
        train(plain, (step) => lossOn(plain, step, start, 8).backward()),
        train(accumulating, (step) => {
          accumulating.noSync(() => lossOn(accumulating, step, start, 4).div(2).backward());
          // The user's own collectives share the queue with the buckets.
          void group.allReduce(new Float32Array(50_000));
          lossOn(accumulating, step, start + 4, 4)
            .div(2)
            .backward();
        }),
      ];
    });

    for (const [index, weights] of results[0]!.entries()) {
      expect(weights.sub(expected).abs().max().item()).toBeLessThan(1e-5);
      expect(weights.equal(results[1]![index]!)).toBe(true);
    }
  });
});

test("buffers follow rank 0, noSync keeps gradients local, and unused parameters are found or explained", async () => {
  const results = await onRanks(2, {}, async ({ rank }) => {
    const norm = new DistributedDataParallel(new nn.BatchNorm1d(1, { momentum: 1 }));
    norm
      .forward(torch.tensor([[rank], [rank + 2]]))
      .sum()
      .backward();
    norm.eval();
    torch.noGrad(() => norm.forward(torch.zeros([1, 1])));

    const x = torch.ones([1, 2]).mul(rank + 1);
    const line = new DistributedDataParallel(new nn.Linear(2, 1));
    line.noSync(() => line.forward(x).sum().backward());

    const finding = new DistributedDataParallel(new TwoHeads(), { findUnusedParameters: true });
    for (let step = 0; step < 2; step++) finding.forward(x).heads[rank]!.sum().backward();
    const strict = new DistributedDataParallel(new TwoHeads());
    strict.forward(x).heads[0]!.sum().backward();

    return {
      mean: norm.stateDict()["module.running_mean"]!.item(),
      localGrad: line.module.weight.grad!.toArray(),
      grads: [finding.module.left, finding.module.right, finding.module.idle].map(({ weight }) =>
        weight.grad?.toArray(),
      ),
      note: torch.noGrad(() => finding.forward(x).note),
      unused: await thrownBy(() => strict.forward(x)),
      unequal: await thrownBy(() => new DistributedDataParallel(new nn.Linear(2, 1 + rank))),
      asynchronous: await thrownBy(() => line.noSync(async () => {})),
    };
  });

  for (const [rank, result] of results.entries()) {
    expect(result).toEqual({
      mean: 1,
      localGrad: [[rank + 1, rank + 1]],
      grads: [[[1, 1]], [[2, 2]], undefined],
      note: "kept",
      unused: expect.stringMatching(
        `rank ${rank} gave no gradient to right.weight, right.bias, idle.weight, idle.bias, .*{ findUnusedParameters: true }`,
      ),
      unequal: expect.stringContaining(
        'rank 0 has "weight" (float32 [1, 2]), rank 1 has "weight" (float32 [2, 2])',
      ),
      asynchronous: expect.stringContaining("synchronous function"),
    });
  }
});

test("a dropped wrapper leaves the bare model's gradients alone, and a backward pass through one is averaged", async () => {
  const results = await onRanks(2, {}, async ({ rank }) => {
    const x = torch.full([1, 1], rank + 1);
    const gradientAfter = (steps: (net: torch.nn.Linear) => torch.Tensor | void) => {
      const net = new nn.Linear(1, 1, { bias: false });
      const { result, warnings } = withWarnings(() => {
        (steps(net) ?? net.forward(x)).sum().backward();
        return net.weight.grad!.item();
      });
      return warnings.length > 0 ? [result, ...warnings] : result;
    };
    const kept: unknown[] = [];
    return {
      dropped: gradientAfter((net) => void new DistributedDataParallel(net).forward(x)),
      droppedWithOutputKept: gradientAfter(
        (net) => void kept.push(new DistributedDataParallel(net).forward(x)),
      ),
      usedOnOneRank: gradientAfter((net) => {
        const wrapper = new DistributedDataParallel(net);
        if (rank === 0) wrapper.forward(x);
      }),
      disposed: gradientAfter((net) => {
        const wrapper = new DistributedDataParallel(net);
        kept.push(wrapper, wrapper.forward(x));
        wrapper.dispose();
      }),
      collectedBeforeBackward: gradientAfter((net) => {
        const output = (() => new DistributedDataParallel(net).forward(x))();
        collectAll();
        return output;
      }),
      wrappedAgain: gradientAfter((net) => {
        (() => new DistributedDataParallel(net).forward(x))();
        const second = new DistributedDataParallel(net);
        return second.noSync(() => second.forward(x));
      }),
      // As in Python.
      bypassedWhileAlive: gradientAfter((net) => {
        const wrapper = new DistributedDataParallel(net);
        kept.push(wrapper, wrapper.forward(x));
      }),
      afterDispose: await thrownBy(() => (kept[1] as DistributedDataParallel).forward(x)),
    };
  });

  for (const [rank, result] of results.entries()) {
    expect(result).toEqual({
      dropped: rank + 1,
      droppedWithOutputKept: rank + 1,
      usedOnOneRank: rank + 1,
      disposed: rank + 1,
      collectedBeforeBackward: 1.5,
      wrappedAgain: rank + 1,
      bypassedWhileAlive: [1.5, expect.stringContaining("dispose() the wrapper")],
      afterDispose: expect.stringContaining("has been disposed"),
    });
  }
});

test("deepCopy of a wrapper needs no peer, and gives one that averages its own weights' gradients", async () => {
  const results = await onRanks(2, {}, ({ rank }) => {
    class Scaled extends DistributedDataParallel<torch.nn.Linear> {
      scale = 2;
      override forward(x: torch.Tensor) {
        return super.forward(x).mul(this.scale);
      }
    }
    const model = new Scaled(new nn.Linear(1, 1, { bias: false }));
    const x = torch.full([1, 1], rank + 1);
    const frozen = rank === 0 && nn.utils.deepCopy(model).requiresGrad_(false);
    const copy = nn.utils.deepCopy(model);
    const output = copy.forward(x);
    output.sum().backward();
    return {
      sameOutput: (frozen ? frozen.forward(x) : output).equal(torch.noGrad(() => model.forward(x))),
      keys: Object.keys(copy.stateDict()),
      grads: [copy.module.weight.grad!.item(), model.module.weight.grad],
    };
  });
  const expected = { sameOutput: true, keys: ["module.weight"], grads: [3, null] };
  expect(results).toEqual([expected, expected]);
});

test("a peer lost during backward() is an error that names it", async () => {
  const [survivor] = await startRanks(
    2,
    `const { nn, ones } = await import("torch-distributor/torch");
     await initProcessGroup();
     const model = new distributed.DistributedDataParallel(new nn.Linear(2, 1));
     if (rank === 1) process.kill(process.pid, "SIGKILL");
     try { model.forward(ones([1, 2])).sum().backward(); } catch (error) { sayError(error); }`,
  );
  expect(await survivor!.next()).toMatchObject({
    code: "ERR_PEER_LOST",
    message: expect.stringContaining("rank 1"),
  });
  expect(await survivor!.exited).toEqual([0, null]);
});

test("a parameter with no gradient, or with two, is named, with advice that fits the options", async () => {
  await using _ = await initProcessGroup();
  const x = torch.ones([1, 2]);
  const finding = new DistributedDataParallel(new TwoHeads(), { findUnusedParameters: true });
  const { heads } = finding.forward(x);
  expect(() => heads[0]!.add(finding.module.idle.bias!).sum().backward()).toThrow(
    /^DistributedDataParallel got a second gradient for "idle.bias".*must not be in the loss\.$/,
  );

  const net = new TwoHeads();
  net.idle.requiresGrad_(false);
  const frozen = new DistributedDataParallel(net);
  frozen.forward(x).heads[0]!.sum().backward();
  expect(() => frozen.forward(x)).toThrow("gave no gradient to right.weight, right.bias, so");
});

test("without a group, the error says how to make one", () => {
  expect(() => new DistributedDataParallel(new nn.Linear(1, 1))).toThrow("Await initProcessGroup() first");
});
