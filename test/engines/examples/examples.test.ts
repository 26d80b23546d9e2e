import { execFile } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { getContext, TorchDistributor } from "torch-distributor";
import { optim } from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../../helpers/folders.js";
import { readCorpus } from "../../../examples/char-transformer/text.js";
import { trainSharded } from "../../../examples/char-transformer/train-sharded.js";
import { train } from "../../../examples/char-transformer/train.js";

const root = fileURLToPath(new URL("../../..", import.meta.url));
const folder = temporaryFolder();

async function runExample(file, ...args) {
  const command = ["--import", "tsx", join("examples", file), ...args];
  return (await promisify(execFile)(process.execPath, command, { cwd: root })).stdout;
}

function saved(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

test("the MNIST example shows progress and reaches 97%", async () => {
  const output = await runExample("mnist.ts");
  expect(output).toMatch(/epoch 1\/\d+: loss \d/);
  expect(Number(/Test accuracy: ([\d.]+)%\n$/.exec(output)[1])).toBeGreaterThanOrEqual(97);
});

describe("the character-level transformer", () => {
  function lastWeights(storage) {
    const files = readdirSync(storage, { recursive: true }).filter((file) =>
      file.endsWith("model.safetensors"),
    );
    return readFileSync(join(storage, files.map(String).toSorted().at(-1)));
  }

  function trainUntilKilled(...args) {
    const { rank, restartCount } = getContext();
    const { step } = Object.getOwnPropertyDescriptors(optim.Optimizer.prototype);
    let steps = 0;
    optim.AdamW.prototype.step = function () {
      if (rank === 1 && restartCount === 0 && ++steps === 15) process.kill(process.pid, "SIGKILL");
      step.value.call(this);
    };
    return train(...args);
  }

  test("learns, and after a kill ends with the same weights as an unbroken run", async () => {
    const text = saved("text.txt", "the quick brown fox jumps over the lazy dog. ".repeat(20));
    const [unbroken, storagePath] = [join(folder, "unbroken"), join(folder, "killed")];
    const output = await runExample(
      "char-transformer/main.ts",
      text,
      "--steps=30",
      "--save-every=10",
      `--storage=${unbroken}`,
    );
    const losses = [...output.matchAll(/loss ([\d.]+)/g)].map(([, loss]) => Number(loss));
    expect(losses.at(-1)).toBeLessThan(losses[0] / 2);

    const distributor = new TorchDistributor({
      numProcesses: 2,
      maxRestarts: 1,
      storagePath,
      stdio: "silent",
    });
    const events = [];
    distributor.on("report", ({ metrics }) => events.push(metrics.step));
    distributor.on("restart", ({ error }) => events.push(error.signal));
    const sample = await distributor.run(trainUntilKilled, readCorpus(text), 30, 10);
    expect(events).toEqual([10, "SIGKILL", 20, 30]);
    expect(lastWeights(storagePath).equals(lastWeights(unbroken))).toBe(true);
    expect(output).toContain(sample);
  });

  test("sharded, it is killed on 3 ranks, and resumes on 2 with the losses of an unbroken run", async () => {
    const text = saved("sharded.txt", "the quick brown fox jumps over the lazy dog. ".repeat(20));
    const lossesIn = (output) => Array.from(output.matchAll(/loss ([\d.]+)/g), ([, loss]) => Number(loss));
    const run = (...flags) =>
      runExample("char-transformer/main.ts", text, "--sharded", "--steps=20", "--save-every=4", ...flags);
    const unbroken = lossesIn(await run("--ranks=1"));

    const [storagePath, losses] = [join(folder, "resharded"), []];
    const job = new TorchDistributor({ numProcesses: 3, storagePath, stdio: "silent" }).start(trainSharded, {
      args: [readCorpus(text), 20, 4],
      onReport({ rank, metrics }) {
        if (rank === 0 && losses.push(metrics.loss) === 2) job.cancel("SIGKILL");
      },
    });
    await expect(job.result).rejects.toMatchObject({ reason: "aborted" });
    losses.push(...lossesIn(await run("--ranks=2", `--storage=${storagePath}`)));
    expect(losses).toEqual(unbroken.map((loss) => expect.closeTo(loss, 3)));
    expect(unbroken.at(-1)).toBeLessThan(unbroken[0] / 1.5);
  });

  test("reads a text alike however it was saved, and refuses what is not text", () => {
    const text = "café 🙂\nnaïve\n";
    const utf16 = Buffer.from(`\uFEFF${text}`, "utf16le");
    const variants = [
      `\uFEFF${text}`,
      text.replaceAll("\n", "\r\n"),
      text.normalize("NFD"),
      utf16,
      Buffer.from(utf16).swap16(),
    ];
    for (const variant of [text, ...variants]) {
      const { alphabet, tokens } = readCorpus(saved("variant.txt", variant));
      expect(Array.from(tokens, (token) => alphabet[token]).join("")).toBe(text);
    }
    expect(() => readCorpus(saved("old.txt", Buffer.from("café", "latin1")))).toThrow("Save it as UTF-8.");
  });
});
