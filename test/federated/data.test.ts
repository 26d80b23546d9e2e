import { readFileSync } from "node:fs";
import fc from "fast-check";
import h5wasm from "h5wasm/node";
import { readUsers, splitByLabel, splitIid } from "torch-distributor/federated";
import { arange, isTensor, nn } from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { useRank } from "./helpers/runs.js";

const rank = useRank();

const [ANN, BOB] = JSON.parse('[{ "x": [[1, 2], [3, 4]], "y": [0, 1] }, { "x": [[5, 6]], "y": [1] }]');
const FLUTE = {
  users: ["ann", "bob"],
  num_samples: [2, 1],
  user_data: { ann: { x: ANN.x }, bob: { x: BOB.x } },
  user_data_label: { ann: ANN.y, bob: BOB.y },
};
const LEAF = { ...FLUTE, user_data: { ann: ANN, bob: BOB }, user_data_label: undefined };

const plain = (samples) => (isTensor(samples) ? samples.toArray() : samples);
const contents = (users) => users.map(({ id, read }) => [id, { x: plain(read().x), y: plain(read().y) }]);
const saveJson = (content, name = "users.json") => rank.write(name, JSON.stringify(content));

async function saveHdf5(content, name = "users.hdf5") {
  await h5wasm.ready;
  const file = new h5wasm.File(rank.path(name), "w");
  (function fill(group, values) {
    for (const [name, value] of Object.entries(values)) {
      if (Array.isArray(value)) {
        const shape = Array.isArray(value[0]) ? [value.length, 2] : [value.length];
        group.create_dataset({ name, data: value.flat(), shape });
      } else if (value) fill(group.create_group(name), value);
    }
  })(file, content);
  file.close();
  return rank.path(name);
}

describe.each([
  ["JSON", saveJson],
  ["HDF5", saveHdf5],
])("a users file in %s", (_, save) => {
  const read = async (content) => readUsers(await save(content, "users.txt"));

  test.each([
    ["FLUTE's", FLUTE],
    ["FLUTE's without an x", { ...FLUTE, user_data: { ann: ANN.x, bob: BOB.x } }],
    ["LEAF's", LEAF],
  ])("is read in %s layout", async (_, content) => {
    expect(contents(await read(content))).toEqual(Object.entries({ ann: ANN, bob: BOB }));
    expect(rank.printedWarnings).toEqual([]);
  });

  test.each([
    [{ users: ["ann", "eve"] }, /User "eve" in .*users\.txt has no list of samples/],
    [{ users: ["ann", "ann"], num_samples: [2, 2] }, /User "ann" in .*users\.txt is listed twice/],
    [{ user_data_label: { ann: [0] } }, /User "ann" in .*users\.txt has 2 samples, but 1 labels/],
    [{ users: undefined }, /users\.txt is not a users file/],
  ])("with %j is refused", async (change, message) => {
    await expect(read({ ...FLUTE, ...change })).rejects.toThrow(message);
  });

  test.each([
    [[2, 3], /User "bob" in .*users\.txt has 1 samples, but num_samples says 3\. The samples/],
    [[9, 9], /User "ann" in .*users\.txt has 2 samples, but num_samples says 9\. In all, 2 counts disagree/],
    [[2], /users\.txt lists 2 users, but 1 counts/],
    [[2, 1, 2, 1], /users\.txt lists 2 users, but 4 counts/],
  ])("with the counts %j is read by its samples, with one warning", async (num_samples, warning) => {
    const users = await read({ ...FLUTE, num_samples });
    expect(users.map(({ numSamples }) => numSamples)).toEqual([2, 1]);
    expect(rank.printedWarnings).toEqual([expect.stringMatching(warning)]);
  });

  test("that is cut short is refused", async () => {
    const whole = readFileSync(await save(FLUTE));
    const file = rank.write("cut", whole.subarray(0, whole.length / 2));
    await expect(readUsers(file)).rejects.toThrow(/cut (is not valid JSON|cannot be read as HDF5)/);
  });
});

test("a folder is read as one file, and a missing one is named", async () => {
  saveJson({ ...LEAF, users: ["bob"], num_samples: [1] }, "all/2.json");
  rank.write("all/1.JSON", `\uFEFF${JSON.stringify({ ...LEAF, users: ["ann"], num_samples: [2] })}\r\n`);
  rank.write("all/README.md", "");
  expect((await readUsers(rank.path("all"))).map(({ id }) => id)).toEqual(["ann", "bob"]);
  await expect(readUsers(rank.path("none"))).rejects.toThrow(
    `There is no users file at ${rank.path("none")}.`,
  );
});

test("Python's NaN and Infinity are read, and a large integer is a number", async () => {
  const x = '[[NaN, -Infinity, 1700000000000000000], ["NaN"]]';
  const file = rank.write("users.json", `{"users": ["a"], "num_samples": [2], "user_data": {"a": ${x}}}`);
  expect((await readUsers(file))[0].read().x).toEqual([[NaN, -Infinity, 1.7e18], ["NaN"]]);
});

test("any names and samples survive JSON", async () => {
  const id = fc.oneof(fc.string({ unit: "grapheme" }), fc.constantFrom("__proto__", "constructor"));
  const entries = fc.uniqueArray(fc.tuple(id, fc.array(fc.string())), { selector: ([name]) => name });
  await fc.assert(
    fc.asyncProperty(entries, async (users) => {
      const file = saveJson({
        users: users.map(([name]) => name),
        num_samples: users.map(([, x]) => x.length),
        user_data: Object.fromEntries(users),
      });
      expect(contents(await readUsers(file))).toEqual(users.map(([name, x]) => [name, { x }]));
    }),
    { seed: 1, numRuns: 50 },
  );
});

describe("a task with no dataset()", () => {
  const task = {
    model: () => new nn.Linear(2, 2),
    loss: (model, [x, y]) => nn.functional.crossEntropy(model.forward(x), y),
  };
  const train = (bob) => {
    const file = saveJson({ ...LEAF, user_data: { ann: ANN, bob } });
    return rank.run({ "client_config.data_config.train.list_of_train_data": file }, { task });
  };

  test("gets numbers and labels, even those saved as text", async () => {
    const [clean, text] = [await train(BOB), await train({ x: [["5", "6.0"]], y: ["1"] })];
    expect(text.history[1]["train/loss"]).toBe(clean.history[1]["train/loss"]);
  });

  test.each([
    [{ x: [[5, null]], y: [1] }, "It has null where a number should be"],
    [{ x: [[5, 6]], y: [0.5] }, "Its labels are not whole numbers"],
    [{ x: [[5, 6]] }, "It has no labels"],
    [{ x: [[5, 6, 7]], y: [1] }, ".*cannot be multiplied"],
  ])("names the user and the file that have %j", async (bob, problem) => {
    await expect(train(bob)).rejects.toThrow(new RegExp(`^User "bob" in .*users.json: ${problem}`));
  });
});

describe("a plain data set", () => {
  const data = { x: arange(200), y: Array.from({ length: 200 }, (_, row) => row % 10) };
  const rowsOf = (users) => users.map(({ read }) => read().x.toArray());
  const labelCounts = (users) => users.map(({ read }) => new Set(read().y).size);

  test.each([splitIid, splitByLabel])("is dealt out whole, as the seed says, by %o", (split) => {
    const users = split(data, { numClients: 7 });
    const rows = rowsOf(users);
    expect(rows.flat().sort((a, b) => a - b)).toEqual(data.x.toArray());
    expect(users.map((user) => user.read().y)).toEqual(rows.map((own) => own.map((row) => row % 10)));
    expect(users.map(({ numSamples }) => numSamples)).toEqual(rows.map(({ length }) => length));
    expect(rowsOf(split(data, { numClients: 7 }))).toEqual(rows);
    expect(rowsOf(split(data, { numClients: 7, seed: 1 }))).not.toEqual(rows);
    expect(() => split(data, { numClients: 201 })).toThrow("numClients");
    expect(() => split({ ...data, y: [1] }, { numClients: 2 })).toThrow("number of labels");
  });

  test("gives a client most labels when IID, and two at most when split by label", () => {
    expect(Math.min(...labelCounts(splitIid(data, { numClients: 10 })))).toBeGreaterThan(5);
    expect(Math.max(...labelCounts(splitByLabel(data, { numClients: 10 })))).toBe(2);
  });
});
