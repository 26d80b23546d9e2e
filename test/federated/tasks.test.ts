// How the built-in tasks read their data. test/engines/federated trains them.
import { readFileSync } from "node:fs";
import { loadSafetensors, saveSafetensors, zeros } from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { Vocabulary } from "#lib/federated/tasks/vocabulary.js";
import { useRank } from "./helpers/runs.js";

const rank = useRank();

function withUser(x, y?) {
  const users = { users: ["ann"], num_samples: [x.length], user_data: { ann: { x, y } } };
  rank.write("users.json", JSON.stringify(users));
  return { "client_config.data_config.train.list_of_train_data": "users.json" };
}

describe("nlg_gru", () => {
  const small = { model_config: { vocab_size: 4, embed_dim: 2, hidden_dim: 2 } };

  test("finds a word in any case, in FLUTE's sentences and in LEAF's", () => {
    const vocabulary = new Vocabulary(
      rank.write("words", "\uFEFF<OOV>\r\nthe\r\nParis\r\ncafé\r\nextra\r\n"),
      4,
    );
    expect(vocabulary.encode(" The  paris cafe\u0301 extra ")).toEqual([1, 2, 3, 0]);
    expect(
      vocabulary.encode([
        ["<BOS>", "the"],
        ["Paris", "<EOS>", "<PAD>"],
      ]),
    ).toEqual([1, 2]);
    expect(() => vocabulary.encode([4])).toThrow("an id below 4");
  });

  test("a word's id is its line's number, and blank lines at the end are no words", () => {
    const vocabulary = new Vocabulary(rank.write("words", "<OOV>\n\nup\n \t\ndown\n\n\n"), 5);
    expect([vocabulary.encode("up down"), vocabulary.excess]).toEqual([[2, 4], 0]);
  });

  test.each([
    ["<OOV>\nup\ndown\n", []],
    [
      "<OOV>,0\nup,7\ndown,5\n",
      [expect.stringMatching(/words lacks 4 of 4 words .* train data, such as "up"/)],
    ],
  ])("with the vocabulary %j, the warnings are %j", async (words, warnings) => {
    const vocabulary = { "client_config.data_config.train.vocab_dict": rank.write("words", words) };
    await rank.run({ ...small, ...withUser(["up down", "up away"]), ...vocabulary }, { task: "nlg_gru" });
    expect(rank.printedWarnings).toEqual(warnings);
  });

  test("says in its own terms why a pretrained model does not fit", async () => {
    await saveSafetensors(rank.path("start"), { "embedding.table": zeros([9, 2]), head: zeros([1]) });
    const run = rank.run(
      { ...small, ...withUser([[1]]), "model_config.pretrained_model_path": "start" },
      { task: "nlg_gru" },
    );
    await expect(run).rejects.toThrow(
      /start does not fit the task's model: it lacks .* and 3 more; the model has no head; its embedding\.weight has the shape \[9, 2\], not \[4, 2\]/,
    );
  });

  test("counts words, up to max_num_words, and skips empty sentences", async () => {
    const sentences = withUser([[1, 2, 3, 1], [], [2]]);
    const { history } = await rank.run(
      { ...small, ...sentences, "client_config.data_config.train.max_num_words": 3 },
      { task: "nlg_gru" },
    );
    expect(history[1]["train/samples"]).toBe(4);
  });

  test("asks for a vocabulary if its data is text", async () => {
    await expect(rank.run({ ...small, ...withUser(["a b"]) }, { task: "nlg_gru" })).rejects.toThrow(
      /User "ann" in .*users\.json: .*vocab_dict must name a file/,
    );
  });
});

describe("classif_cnn", () => {
  test("reads CIFAR-10's binary files as it does the same images in a users file", async () => {
    const pixel = (row, column, colour) => (3 * row + 5 * column + 70 * colour) % 256;
    const grid = (length, make) => Array.from({ length }, (_, index) => make(index));
    const planes = grid(3, (colour) => grid(32, (row) => grid(32, (column) => pixel(row, column, colour))));
    const image = grid(32, (row) => grid(32, (column) => grid(3, (colour) => pixel(row, column, colour))));
    for (const batch of [1, 2, 3, 4, 5]) {
      rank.write(`data/cifar-10-batches-bin/data_batch_${batch}.bin`, Buffer.from([7, ...planes.flat(2)]));
    }
    const train = async (overrides) =>
      loadSafetensors((await rank.run(overrides, { task: "classif_cnn" })).models.latest);
    const [binary, json] = [await train({}), await train(withUser(Array(5).fill(image), Array(5).fill(7)))];
    expect(binary["conv1.weight"].equal(json["conv1.weight"])).toBe(true);
  });

  test("says where it looked for data", async () => {
    await expect(rank.run({}, { task: "classif_cnn" })).rejects.toThrow("data/cifar-10-batches-bin/");
  });
});

test("ecg_cnn names the user whose samples have another shape", async () => {
  await expect(rank.run(withUser([[1, 2]], [0]), { task: "ecg_cnn" })).rejects.toThrow(
    /User "ann" in .*users\.json: Its samples have the shape \[2\], not \[1, 187\]/,
  );
});

const GATES = ["ih", "hh"].flatMap((gate) =>
  ["weight", "bias"].map((kind) => [`gru.${kind}_${gate}_l0`, `rnn.w_${gate}.${kind}`]),
);
const BLOCKS = [0, 1].flatMap((block) =>
  [0, 1, 2].flatMap((layer) => [
    [`blocks.${block}.convs.${layer}`, `net.conv${block + 1}.conv_${layer + 1}`],
    [`blocks.${block}.norms.${layer}`, `net.conv${block + 1}.normalization_${layer + 1}`],
  ]),
);

test.each([
  [
    "nlg_gru",
    [
      ["embedding.weight", "embedding.table"],
      ["output_bias", "embedding.unembedding_bias"],
      ["squeeze", "squeeze"],
      ...GATES,
    ],
  ],
  ["classif_cnn", [["", "net."]]],
  [
    "ecg_cnn",
    [["lstm", "net.rnn_layer.rnn_layer"], ["attention", "net.attn"], ["classifier", "net.fc"], ...BLOCKS],
  ],
])("%s starts from a pretrained model, under FLUTE's names or ours", async (task, prefixes) => {
  const settings = {
    ...withUser([[1]]),
    model_config: { vocab_size: 4, embed_dim: 2, hidden_dim: 2 },
    "server_config.max_iteration": 0,
  };
  const start = async (overrides) => (await rank.run({ ...settings, ...overrides }, { task })).models.latest;
  const ours = await start({ seed: 1 });
  const renamed = Object.entries(await loadSafetensors(ours)).map(([name, tensor]) => {
    const [from, to] = prefixes.find(([prefix]) => name.startsWith(prefix));
    return [name.replace(from, to), tensor];
  });
  await saveSafetensors(rank.path("flute"), Object.fromEntries(renamed));
  for (const file of [ours, "flute"]) {
    const started = await start({
      "model_config.pretrained_model_path": file,
      "model_config.freeze_layer": renamed[0][0],
    });
    expect(readFileSync(started).equals(readFileSync(ours))).toBe(true);
  }
});

test("mlm_bert says what its model lacks", async () => {
  const run = () => rank.run({ "model_config.BERT.model.model_name": "nobody/tiny" }, { task: "mlm_bert" });
  await expect(run()).rejects.toThrow("Get it with: hf download nobody/tiny");
  rank.write("nobody/tiny/config.json", '{\n"model_type": "gpt2" }');
  await expect(run()).rejects.toThrow("has no model.safetensors");
  for (const name of ["model.safetensors", "tokenizer.json"]) rank.write(`nobody/tiny/${name}`, "");
  await expect(run()).rejects.toThrow(/config\.json:2: Expected model_type to be one of bert, roberta/);
});
