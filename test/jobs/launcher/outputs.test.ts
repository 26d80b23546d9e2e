import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { getContext, report } from "torch-distributor";
import { collect, failureOf, quiet, useSandbox } from "../../helpers/sandbox.js";
import { onStandInSlurm } from "../../helpers/stand-in-slurm.js";

// A shell script stands in for srun. Each of its two agents has a copy of the project, as a real host does.
const sandbox = useSandbox();

function onTwoHosts(options) {
  const script = 'SLURM_PROCID=1 "$@" & SLURM_PROCID=0 "$@"; wait';
  const distributor = onStandInSlurm(sandbox, script, { cwd: sandbox.folder, ...options });
  return { distributor, notices: collect(distributor, "notice") };
}

test("outputs come back from every host, and whatever else is lost is named", async () => {
  for (const name of ["model.pt", "out/older", "data/input", "taken/inside"]) sandbox.write(name, "old");
  const { distributor, notices } = onTwoHosts({
    files: ["data"],
    outputs: ["./model.pt", sandbox.path("out"), "config.json", "absent", "taken.d"],
  });
  mkdirSync(sandbox.path("taken.d/file"), { recursive: true });
  await distributor.run(async () => {
    const { rank } = getContext();
    for (const name of ["model.pt", `out/part-${rank}`]) writeFileSync(name, `rank ${rank}`);
    for (const name of ["config.json", "forgotten.csv"]) writeFileSync(name, "same");
    if (rank > 0) return;
    for (const folder of ["saved", "__pycache__", "taken.d"]) {
      mkdirSync(folder, { recursive: true });
      writeFileSync(`${folder}/file`, "new");
    }
    symlinkSync("nowhere", "out/latest");
    await report({}, { checkpoint: "saved" });
  });
  const names = ["model.pt", "model.node_1.pt", "out/part-0", "out/part-1", "out/older", "config.json"];
  expect(names.map((name) => sandbox.read(name))).toEqual([
    "rank 0",
    "rank 1",
    "rank 0",
    "rank 1",
    "old",
    "same",
  ]);
  const messages = notices.map(({ message }) => message);
  expect(messages).toEqual([
    expect.stringMatching(/^Several hosts wrote .* the others are model.node_1.pt\.$/),
    expect.stringMatching(/^These outputs could not be put in .*: taken.d\/file \(EISDIR\)\.$/),
    "Not all outputs came back: out/latest: it is a link that leads nowhere.",
    "No rank wrote these outputs: absent.",
    expect.stringMatching(/^The ranks wrote forgotten.csv in a temporary copy.* name it in outputs/),
  ]);
  const drafts = /and are in (\S+):/.exec(messages[1])![1];
  expect(readdirSync(drafts, { recursive: true })).toContainEqual(expect.stringMatching(/taken.d\/file$/));
});

test("they come back after a failure too, and a later job on the same hosts brings only its own", async () => {
  const { distributor, notices } = onTwoHosts({ outputs: ["."], reuseRanks: true });
  const before = readdirSync(sandbox.folder);
  const write = (name: string, fails: boolean) => {
    if (getContext().rank === 0) return;
    writeFileSync(name, "new");
    if (fails) throw new Error("diverged");
  };
  await failureOf(distributor.run(write, "first", true));
  expect(sandbox.read("first")).toBe("new");
  sandbox.write("first", "edited");
  await distributor.run(write, "second", false);
  await distributor.close();
  expect([sandbox.read("first"), sandbox.read("second"), notices]).toEqual(["edited", "new", []]);
  expect(readdirSync(sandbox.folder)).toEqual([...before, "first", "second"].sort());
});

test.each([
  ["../model.pt", /a path inside/],
  ["*.pt", /without wildcards/],
])("the output %s is refused before anything runs", (output, message) => {
  expect(() => quiet({ outputs: [output] }).start(() => {})).toThrow(message);
});
