import { join } from "node:path";
import { expect, test } from "vitest";
import { quiet, useSandbox } from "../../helpers/sandbox.js";
import { hasPython, python, requires } from "../helpers/python.js";

const sandbox = useSandbox();
const piece = (name) => join(import.meta.dirname, "pieces", name);

requires(hasPython, "Python with PyTorch")("beside PyTorch on 2 ranks", () => {
  test("hooks, custom functions, recomputation, collectives, SyncBatchNorm, join, GradScaler and sharding agree", async () => {
    const distributor = quiet({ pythonPath: python });
    const ranks = await distributor.runAll({ module: piece("ours.js"), export: "runPieces" });
    await distributor.run(piece("peer.py"), sandbox.folder);
    for (const [rank, ours] of ranks.entries()) {
      const theirs = JSON.parse(sandbox.read(`${rank}.json`));
      expect(Object.keys(ours)).toEqual(Object.keys(theirs));
      for (const [name, values] of Object.entries(theirs))
        expect
          .soft(ours[name], `${name}, rank ${rank}`)
          .toEqual(values.map((value) => expect.closeTo(value, 3)));
    }
  });
});
