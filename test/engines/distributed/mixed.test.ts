import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { hasPython, python, requires, torchrun } from "../helpers/python.js";

const launchers = {
  "our launcher": [process.execPath, "dist/cli/main.js", "run"],
  "--fast-python": [process.execPath, "dist/cli/main.js", "run", "--fast-python"],
  torchrun: [torchrun, "--local-addr=127.0.0.1"],
};

const chooseLanguage = `case "$1" in *$RANK*) exec "$2" "$3" "$6";; *) exec "$4" "$5" "$6";; esac`;

/** Each rank's results, from a job of 3 ranks in which those in `nodeRanks` are Node and the others Python. */
async function resultsOf(
  [launcher, ...flags]: string[],
  nodeRanks: string,
): Promise<Record<string, unknown>[]> {
  const folder = mkdtempSync(join(tmpdir(), "mixed-"));
  const node = [process.execPath, join(import.meta.dirname, "mixed-rank.js")];
  const peer = [python, join(import.meta.dirname, "mixed_rank.py")];
  const rank = ["sh", "-c", chooseLanguage, "sh", nodeRanks, ...node, ...peer, folder];
  try {
    await promisify(execFile)(
      launcher!,
      [...flags, "--standalone", "--nproc-per-node=3", "--no-python", ...rank],
      {
        env: { ...process.env, GLOO_SOCKET_IFNAME: "lo", TMPDIR: folder },
      },
    );
    return [0, 1, 2].map((index) => JSON.parse(readFileSync(join(folder, `${index}.json`), "utf8")));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

requires(hasPython, "PyTorch")("Node and Python ranks in one Gloo group", () => {
  let allPython: Record<string, unknown>[];
  beforeAll(async () => {
    allPython = await resultsOf(launchers["our launcher"], "");
  });

  test.each([
    ["our launcher", "0,2"],
    ["our launcher", "1"],
    ["--fast-python", "1"],
    ["torchrun", "0,1"],
  ] as const)(
    "under %s, with Node as ranks %s, all get what Python alone gets",
    async (launcher, nodeRanks) => {
      expect(Object.keys(allPython[0]!).length).toBeGreaterThan(80);
      expect(await resultsOf(launchers[launcher], nodeRanks)).toEqual(allPython);
    },
  );
});
