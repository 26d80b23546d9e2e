import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { loadSafetensors, noGrad } from "torch-distributor/torch";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readArchitecture } from "#lib/federated/tasks/bert/folder.js";
import { loadMaskedLanguageModel } from "#lib/federated/tasks/bert/model.js";
import { loadTokenizer } from "#lib/federated/tasks/bert/tokenizer.js";
import { cli } from "../../helpers/sandbox.js";
import { hasPython, python, requires } from "../helpers/python.js";

const packages = process.env.TORCH_DISTRIBUTOR_TEST_TRANSFORMERS_PATH ?? "";
const data = process.env.TORCH_DISTRIBUTOR_TEST_DATA ?? "";
const ROBERTA = "cache_dir/models--roberta-large/snapshots/tiny";
const SLOW = { timeout: 400_000 };

const TASKS = {
  classif_cnn: { rounds: 3, parameters: 62_006, longer: { max_iteration: 15 } },
  nlg_gru: { rounds: 3, parameters: 2_727_184, longer: { max_iteration: 6 } },
  ecg_cnn: { rounds: 3, parameters: 136_965, longer: { max_iteration: 30, initial_lr_client: 0.05 } },
  mlm_bert: {
    rounds: 2,
    longer: { max_iteration: 15, initial_lr_client: 0.001, "optimizer_config.lr": 0.01 },
  },
};

requires(hasPython && fs.existsSync(packages), "PyTorch, transformers and h5py")("FLUTE's tasks", () => {
  let folder;
  const env = { ...process.env, PYTHONPATH: packages, HF_HUB_OFFLINE: "1" };
  const run = (program, ...args) => promisify(execFile)(program, args, { cwd: folder, env });
  const runPython = (file, ...args) => run(python, join(import.meta.dirname, file), ...args);

  beforeAll(async () => {
    folder = fs.mkdtempSync(join(tmpdir(), "flute-"));
    await runPython("make_data.py", folder);
  }, SLOW.timeout);
  afterAll(() => fs.rmSync(folder, { recursive: true }));

  test.each([
    ["RoBERTa", ROBERTA],
    ["BERT", "models/bert"],
  ])("%s has the tokens and the logits of transformers", async (_, name) => {
    const path = (file) => join(folder, name, file);
    const { ids, attended, logits } = await loadSafetensors(path("expected.safetensors"));
    const [shape, mask] = [readArchitecture(path("config.json")), attended.ne(0)];
    const files = { tokenizer: path("tokenizer.json"), tokenizerConfig: path("tokenizer_config.json") };
    const tokenizer = await loadTokenizer(files, shape.family);
    const texts = JSON.parse(fs.readFileSync(path("texts.json"), "utf8"));
    expect(texts.flatMap((text) => tokenizer.encode(text))).toEqual(ids.get(mask).toArray());
    expect(tokenizer.encode(texts[0])).toContain(tokenizer.maskId);

    const model = (await loadMaskedLanguageModel(shape, path("model.safetensors"))).eval();
    const found = noGrad(() => model.forward(ids, mask, mask));
    expect(found.sub(logits.get(mask)).abs().max().item()).toBeLessThan(1e-5);
  });

  async function federate(task, config, output, settings = {}) {
    const { stdout, stderr } = await run(
      process.execPath,
      cli,
      ...`federate -task ${task} -dataPath . -outputPath ${output} -backend gloo --nproc_per_node=2`.split(
        " ",
      ),
      `-config=${config}`,
      ...Object.entries(settings).map(([key, value]) => `--set=server_config.${key}=${String(value)}`),
    );
    const lines = fs
      .readFileSync(join(folder, output, "log/metrics.jsonl"), "utf8")
      .trimEnd()
      .split("\n");
    const model = join(folder, output, "models/latest_model.safetensors");
    return { stdout, stderr, model, history: lines.map((line) => JSON.parse(line)) };
  }

  test("an HDF5 file that h5wasm cannot unpack gets one line that says what to do", async () => {
    const config = join(import.meta.dirname, "configs/ecg_cnn.yaml");
    const users = "client_config.data_config.train.list_of_train_data=data/lzf.hdf5";
    const flags = [`-config=${config}`, `--set=${users}`, "--set=server_config.initial_lr_client=0.1"];
    await expect(
      run(process.execPath, cli, "federate", "-task=ecg_cnn", "-outputPath=lzf", ...flags),
    ).rejects.toMatchObject({
      stderr: expect.stringMatching(
        /^(.*warning: .*\n)*torch-distributor: User "ann" in .*LZF.*with gzip\.\n$/,
      ),
    });
  });

  test("the four tasks share one output folder, and each moves the run before it aside", SLOW, async () => {
    for (const [earlier, task] of Object.keys(TASKS).entries()) {
      const settings = { resume_from_checkpoint: true, max_iteration: 1, initial_lr_client: 0.01 };
      const { stderr, history } = await federate(
        task,
        join(import.meta.dirname, `configs/${task}.yaml`),
        "one",
        settings,
      );
      expect(history.map(({ round }) => round)).toEqual([0, 1]);
      expect(stderr.includes("is of another task or model")).toBe(earlier > 0);
      expect(fs.readdirSync(join(folder, "one")).filter((name) => name.startsWith("previous-"))).toHaveLength(
        earlier,
      );
    }
  });

  test("mlm_bert starts from the state of FLUTE's model, with its tied decoder", SLOW, async () => {
    const config = join(import.meta.dirname, "configs/mlm_bert.yaml");
    const start = [
      "--set=model_config.pretrained_model_path=flute_roberta.safetensors",
      "--set=server_config.max_iteration=0",
      "--set=server_config.initial_lr_client=0.01",
      `--set=model_config.BERT.model.model_name=${ROBERTA}`,
    ];
    await run(
      process.execPath,
      cli,
      "federate",
      "-task=mlm_bert",
      `-config=${config}`,
      "-outputPath=started",
      ...start,
    );
    const saved = await loadSafetensors(join(folder, "flute_roberta.safetensors"));
    const started = Object.entries(
      await loadSafetensors(join(folder, "started/models/latest_model.safetensors")),
    );
    expect(Object.keys(saved)).toContain("model.lm_head.decoder.weight");
    expect(started.filter(([name, tensor]) => !tensor.equal(saved[`model.${name}`]))).toEqual([]);
  });

  describe.each(Object.keys(TASKS))("%s, on 2 processes,", (task) => {
    const { rounds, parameters, longer } = TASKS[task];
    const flutes = join(data, `flute-configs/hello_world_${task}.yaml`);
    const ours = join(import.meta.dirname, `configs/${task}.yaml`);

    // FLUTE's configs are not ours to ship, so a checkout may lack them, in CI too.
    test.skipIf(!data)("runs from FLUTE's config unchanged", SLOW, async () => {
      const { stdout, stderr, model, history } = await federate(task, flutes, `${task}-unchanged`);
      expect(stdout).toContain(`round ${rounds}/${rounds}`);
      expect(stderr).toMatch(/No effect on this run, in model_config: model_type, model_folder\./);
      expect(stderr).not.toMatch(/unknown key/);
      expect(
        history.slice(1).map((metrics) => [metrics["train/loss"] > 0, metrics["train/dropped"]]),
      ).toEqual(Array(rounds).fill([true, 0]));

      const start = join(model, "../epoch0_model.safetensors");
      const [before, after] = [await loadSafetensors(start), await loadSafetensors(model)];
      const learnt = Object.keys(after).filter((key) => !/running_|num_batches/.test(key));
      // A softmax or a BatchNorm cancels these biases, so they have no gradient.
      const moving = learnt.filter((key) => !/(key|convs\.\d)\.bias$/.test(key));
      expect(moving.filter((key) => after[key].equal(before[key]))).toEqual([]);
      if (parameters) expect(learnt.reduce((sum, key) => sum + after[key].numel(), 0)).toBe(parameters);
      else {
        const pretrained = await loadSafetensors(join(folder, ROBERTA, "model.safetensors"));
        expect(learnt.sort()).toEqual(Object.keys(pretrained).sort());
      }
    });

    test(`learns from ${data ? "FLUTE's config, given more rounds" : "a config of ours"}`, SLOW, async () => {
      const evaluation = { initial_rec: true, rec_freq: longer.max_iteration, val_freq: 100 };
      const settings = { ...longer, ...evaluation };
      const { model, history } = await federate(task, data ? flutes : ours, `${task}-longer`, settings);
      const [first, last] = [history[0], history.at(-1)];
      expect(last["test/loss"]).toBeLessThan(0.75 * first["test/loss"]);
      expect(last["test/acc"]).toBeGreaterThan(first["test/acc"]);
      if (task === "mlm_bert") return;
      expect(JSON.parse((await runPython("score_model.py", task, model)).stdout)).toEqual({
        loss: expect.closeTo(last["test/loss"], 3),
        acc: expect.closeTo(last["test/acc"], 3),
      });
    });
  });
});
