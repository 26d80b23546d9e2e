// Models of transformers, peft, torchvision and timm, exported by PyTorch, against the same models in eager Python.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import * as torch from "torch-distributor/torch";
import { afterAll, beforeAll, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { packageRoot, quiet, useSandbox } from "../../helpers/sandbox.js";
import { hasPython, python, requires } from "../helpers/python.js";

const { TORCH_DISTRIBUTOR_TEST_TRANSFORMERS_PATH, TORCH_DISTRIBUTOR_TEST_MODEL_LIBRARIES_PATH } = process.env;
const libraries = [TORCH_DISTRIBUTOR_TEST_TRANSFORMERS_PATH, TORCH_DISTRIBUTOR_TEST_MODEL_LIBRARIES_PATH];
const here = (name) => join(packageRoot, "test/engines/torch/export", name);
const near = (values, digits) => values.map((value) => expect.closeTo(value, digits));

requires(hasPython && libraries.every(Boolean), "transformers, peft, timm and torchvision")(
  "exported models",
  () => {
    const sandbox = useSandbox();
    const folder = temporaryFolder();
    const load = (name) =>
      torch.export.load(join(folder, `${name}.pt2`), { eval: join(folder, `${name}-eval.pt2`) });
    let peer, answers;
    async function ask(line) {
      peer.stdin.write(`${line}\n`);
      return JSON.parse((await answers.next()).value);
    }

    // One process for all, since the libraries take longer to import than the models to train.
    beforeAll(() => {
      const PYTHONPATH = [join(packageRoot, "python"), ...libraries].join(delimiter);
      const env = { ...process.env, PYTHONPATH, HF_HUB_OFFLINE: "1" };
      peer = spawn(python, [here("peer.py"), folder], { env, stdio: ["pipe", "pipe", "inherit"] });
      answers = createInterface(peer.stdout)[Symbol.asyncIterator]();
    });
    afterAll(async () => {
      peer.stdin.end();
      if (peer.exitCode === null) await once(peer, "exit");
    });

    test.each(["llama", "lora", "gpt2", "resnet", "vit"])(
      "%s gives Python's losses over 10 steps on 2 ranks, sharded too, and loads back in Python",
      { timeout: 300_000 },
      async (name) => {
        const expected = await ask(`train ${name}`);
        const model = await load(name);
        expect(Object.keys(model.stateDict())).toEqual(expected.keys);
        // A tied weight is listed once, and a frozen one is frozen.
        expect(model.namedParameters().map(([key, { requiresGrad }]) => [key, requiresGrad])).toEqual(
          expected.parameters,
        );

        const { train } = await import(here("train.js"));
        const { losses, evalLoss } = await quiet({
          numProcesses: 2,
          env: { TORCH_DISTRIBUTOR_MATMUL: "pytorch" },
        }).run(train, model, join(folder, name));
        expect(losses).toEqual(expected.losses.map((ofRank) => near(ofRank, 4)));
        expect([evalLoss, await ask(`load ${name}`)]).toEqual(
          near([expected.evalLoss, expected.evalLoss], 4),
        );
        if (name === "resnet") return; // whose BatchNorm's statistics only DistributedDataParallel shares

        const sharded = await quiet({ env: { TORCH_DISTRIBUTOR_MATMUL: "pytorch" } }).run(
          train,
          model,
          join(folder, name),
          true,
        );
        expect(sharded.numBlocks).toBeGreaterThan(0);
        expect(sharded.losses).toEqual(expected.losses.map((ofRank) => near(ofRank, 4)));
        expect([sharded.evalLoss, await ask(`load ${name}`)]).toEqual(
          near([expected.evalLoss, expected.evalLoss], 4),
        );
      },
    );

    test("under autocast, Llama's rotary angles keep their precision, as in Python", async () => {
      const model = (await load("llama")).eval();
      const { qProj, kProj } = model.model.layers[0].selfAttn;
      torch.noGrad(() => [qProj, kProj].forEach(({ weight }) => weight.mul_(20)));
      torch.manualSeed(0);
      const ids = torch.randint(96, [1, 1500]);
      await torch.saveSafetensors(join(folder, "llama-sharp.safetensors"), { ...model.stateDict(), ids });
      const { logits, loss } = torch.autocast("cpu", () => model.forward(ids, torch.onesLike(ids), ids));
      loss.backward();
      const error = logits
        .get(0, "-40:")
        .flatten()
        .sub(torch.tensor(await ask("rotary llama")));
      // The graph hands out the float32 copy that its loss reads, so the lowering shows only in the values.
      expect([logits.to("bfloat16").float().equal(logits), qProj.weight.grad.dtype]).toEqual([
        true,
        "float32",
      ]);
      expect(error.abs().max().item()).toBeLessThan(0.01);
    });

    test("the example fine-tunes a model", { timeout: 300_000 }, async () => {
      const example = (name) => join(packageRoot, "examples/fine-tune", name);
      const env = {
        PYTHONPATH: libraries[0],
        HF_HUB_OFFLINE: "1",
        PATH: `${join(python, "..")}${delimiter}${process.env.PATH}`,
      };
      const exported = await sandbox.run([example("export.py"), join(packageRoot, "LICENSE")], { env }).done;
      expect(exported.code, exported.stderr).toBe(0);
      const tsx = join(packageRoot, "node_modules/.bin/tsx");
      const { code, stdout, stderr } = await sandbox.spawn(tsx, [example("main.ts")]).done;
      expect([code, stderr, sandbox.has("tuned.safetensors")]).toEqual([0, "", true]);
      const [before, after] = /([\d.]+) before, ([\d.]+) after/.exec(stdout).slice(1).map(Number);
      expect(after).toBeLessThan(0.7 * before);
    });
  },
);
