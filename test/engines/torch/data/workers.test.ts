import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import * as torch from "torch-distributor/torch";
import { expect, test, vi } from "vitest";
import { packageRoot, useSandbox } from "../../../helpers/sandbox.js";
import { hasPython, python, requires } from "../../helpers/python.js";

const { DataLoader, getWorkerInfo } = torch.data;
const sandbox = useSandbox();
const tsx = `--import=${import.meta.resolve("tsx")}`;

async function valuesOf(loader) {
  const batches = [];
  for await (const batch of loader) batches.push(batch.toArray());
  return batches;
}

/** Worker 0 has five samples, and worker 1 has two. */
const uneven = {
  *[Symbol.iterator]() {
    for (let left = getWorkerInfo().id === 0 ? 5 : 2; left > 0; left--) yield torch.rand([]);
  },
};

const PEER = `
import json, torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info
class Noisy(Dataset):
    def __len__(self): return 7
    def __getitem__(self, index): return index + torch.nn.functional.dropout(torch.randn(3), 0.5)
class Uneven(IterableDataset):
    def __iter__(self): return (torch.rand(()) for _ in range(5 if get_worker_info().id == 0 else 2))
torch.manual_seed(5)
loaders = [DataLoader(Noisy(), 2, True, num_workers=2), DataLoader(Uneven(), 2, num_workers=2)]
print(json.dumps([[batch.tolist() for batch in loader] for loader in loaders]))
`;

requires(hasPython, "PyTorch")("beside PyTorch", () => {
  test("workers give Python's order and draws", async () => {
    const noisy = { length: 7, at: (index) => torch.nn.functional.dropout(torch.randn([3]), 0.5).add(index) };
    torch.manualSeed(5);
    const ours = [
      await valuesOf(new DataLoader(noisy, { batchSize: 2, shuffle: true, numWorkers: 2 })),
      await valuesOf(new DataLoader(uneven, { batchSize: 2, numWorkers: 2 })),
    ];
    expect(ours).toEqual(JSON.parse(execFileSync(python, ["-c", PEER], { encoding: "utf8" })));
  });
});

test("an iterable that takes no share gets a warning", async () => {
  using warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  expect(await valuesOf(new DataLoader(new Set([7]), { numWorkers: 2 }))).toEqual([[7], [7]]);
  expect(warn.mock.calls[0][1]).toContain("getWorkerInfo()");
});

test("a worker that exits fails the loop, and one that is stuck does not hold it", async () => {
  const exits = new DataLoader({ length: 1, at: () => process.exit(3) }, { numWorkers: 1 });
  await expect(valuesOf(exits)).rejects.toThrow("worker 0 exited with code 3");
  const spin = (index) => {
    for (const ones = torch.ones([8]); index > 0 && ones.sum().item() > 0;) ones.add(1);
    return index;
  };
  for await (const batch of new DataLoader({ length: 2, at: spin }, { numWorkers: 2 })) {
    expect(batch.item()).toBe(0);
    break;
  }
});

test("a TypeScript script's own data set loads in its workers, and in those of its ranks", async () => {
  sandbox.write("scale.ts", "export const scale = (value: number): number => 10 * value;");
  sandbox.write(
    "main.ts",
    `import { TorchDistributor } from "torch-distributor";
     import { data, manualSeed } from "torch-distributor/torch";
     import { scale } from "./scale.js";
     console.log("script ran");
     class Numbers {
       constructor(readonly length: number) {}
       async at(index: number) { return scale(index); }
     }
     async function read(): Promise<unknown[]> {
       const dataset = new Numbers(3);
       const sampler = new data.DistributedSampler(dataset, { shuffle: false, pad: false });
       const options = { sampler, numWorkers: 1, persistentWorkers: true, workerInitFn: manualSeed };
       const values = [];
       for await (const batch of new data.DataLoader(dataset, options)) values.push(batch.item());
       return values;
     }
     console.log(JSON.stringify([await read(), await new TorchDistributor({ numProcesses: 2 }).run(read)]));`,
  );
  const { code, stdout, stderr } = await sandbox.node([tsx, "main.ts"]).done;
  expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "script ran\n[[0,10,20],[0,20]]\n" });
});

test("the example learns a folder of images", async () => {
  for (const [label, colour] of ["red", "blue"].entries()) {
    mkdirSync(sandbox.path("images", colour), { recursive: true });
    for (let index = 0; index < 20; index++) {
      const create = { width: 20 + index, height: 24, channels: 3 + label, background: colour };
      await sharp({ create }).toFile(sandbox.path("images", colour, `${index}.${label ? "png" : "jpg"}`));
    }
  }
  const example = [tsx, join(packageRoot, "examples/image-folder.ts"), sandbox.path("images")];
  const { stdout, stderr } = await sandbox.node(example, { cwd: packageRoot }).done;
  expect(stdout, stderr).toContain("Accuracy on held-out images: 100.0%");
});
