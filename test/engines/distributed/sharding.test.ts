import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  DistributedDataParallel,
  fullStateDict,
  fullyShard,
  loadSharded,
  saveSharded,
} from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { nn, optim } from "torch-distributor/torch";
import { collectAll } from "#lib/torch/memory.js";
import { useSandbox } from "../../helpers/sandbox.js";
import { onRanks, thrownBy, withWarnings } from "../../distributed/helpers/ranks.js";
import { Model, setUp, train } from "../../distributed/helpers/sharded-training.js";

const sandbox = useSandbox();
const close = (values) => values.map((value) => expect.closeTo(value, 9));
const like = ({ norms, keys, weights }) => ({ norms: close(norms), keys, weights: close(weights) });

test.each([
  [1, "shm"],
  [2, "gloo"],
  [3, "shm"],
])("sharded training on %i ranks of %s equals one process on the joined batches", async (size, backend) => {
  const expected = like(await train(setUp(), undefined, 0, 4));
  const results = await onRanks(size, { backend }, async (group) => {
    const all = [];
    for (const recomputes of [undefined, "inside", "outside"])
      all.push(await train(setUp(group, recomputes), group, 0, 4));
    return all;
  });
  for (const result of results.flat()) expect(result).toEqual(expected);
});

test("what 3 ranks saved goes on with 2 ranks, and with a plain model", async () => {
  const folder = sandbox.path("saved");
  const { norms, ...end } = await train(setUp(), undefined, 0, 4);
  const expected = like({ norms: norms.slice(2), ...end });
  await onRanks(3, {}, async (group) => {
    const parts = setUp(group);
    await train(parts, group, 0, 2);
    await saveSharded(folder, parts);
  });
  const resume = async (group, from = folder) => {
    const parts = setUp(group);
    await loadSharded(from, parts);
    return train(parts, group, 2, 4);
  };
  expect([await resume(), ...(await onRanks(2, {}, resume))]).toEqual([expected, expected, expected]);
  expect(await resume(undefined, new URL("../../distributed/fixtures/sharded-1", import.meta.url))).toEqual(
    expected,
  );

  await expect(loadSharded(folder, { net: new Model() })).rejects.toThrow(
    'nothing named "net". It has model, optimizer',
  );
  rmSync(join(folder, "rank-00001-of-00003.safetensors"));
  await expect(resume()).rejects.toThrow("is missing. Every rank must call saveSharded()");
  writeFileSync(join(folder, "sharded.json"), '\uFEFF{ "version": 2 }\r\n');
  await expect(resume()).rejects.toThrow("Upgrade torch-distributor");
});

test("between the passes a rank holds its shares and no block, and after them its gradients' shares", async () => {
  const [held] = await onRanks(2, {}, () => {
    const before = collectAll();
    const blocks = Array.from({ length: 8 }, () => fullyShard(new nn.Linear(512, 512, { bias: false })));
    const model = fullyShard(new nn.Sequential(...blocks));
    const mib = () => Math.round((collectAll() - before) / 2 ** 20);
    model
      .forward(torch.ones([1, 512]))
      .sum()
      .backward();
    model.zeroGrad();
    const loss = model.forward(torch.ones([1, 512])).sum();
    return [mib(), (loss.backward(), mib())];
  });
  expect(held).toEqual([4, 8]);
});

test("a sharded model takes whole weights, outlasts an error, and refuses what would lose the other ranks' shares", async () => {
  const [outcome] = await onRanks(2, {}, async (group) => {
    const { model, optimizer } = setUp(group);
    torch.manualSeed(5);
    const plain = new Model();
    model.loadStateDict(plain.stateDict());
    const tokens = torch.tensor([1, 2], { dtype: "int64" });
    const failed = await thrownBy(() => model.forward(tokens.add(100)));
    const loss = model.forward(tokens, true).sum();
    torch.noGrad(() => model.blocks[2].gain.mul_(1));
    const half = new nn.Sequential(fullyShard(new nn.Linear(2, 2)), new nn.Linear(2, 2));
    return {
      isSame: loss.item() === plain.forward(tokens, true).sum().item(),
      shapes: [
        model.head.weight.shape,
        (await fullStateDict(model))["head.weight"].shape,
        optimizer.paramGroups.length,
      ],
      errors: [
        failed,
        await thrownBy(() => loss.backward()),
        await thrownBy(() => fullyShard(model)),
        await thrownBy(() => nn.utils.deepCopy(model)),
        await thrownBy(() => new DistributedDataParallel(model)),
        await thrownBy(() => fullyShard(new nn.Linear(2, 2 + group.rank))),
      ],
      warnings: withWarnings(() => [model.stateDict(), new optim.SGD(half.parameters())]).warnings,
    };
  });
  const containing = (...texts) => texts.map((text) => expect.stringContaining(text));
  expect(outcome).toEqual({
    isSame: true,
    shapes: [[4, 5], [7, 5], 1],
    errors: containing(
      "out of range",
      "before step()",
      "sharded already",
      "fullStateDict()",
      "its own gradients",
      "the same model",
    ),
    warnings: containing("only this rank's share", "Only some"),
  });
});
