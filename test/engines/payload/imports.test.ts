import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { type Trial, tryImports } from "../../payload/helpers/try-imports.js";
import { requires } from "../helpers/python.js";

/** `loaded` is the least number of cases that the driver must manage, since the others are not compared. */
function testImports(trial: Trial, loaded: number): void {
  test(`imports mean in a rank what they mean under ${trial.loader}, in a ${trial.type} project`, async () => {
    const { driver, rank } = await tryImports(trial);
    expect(Object.keys(driver).length).toBeGreaterThanOrEqual(loaded);
    expect(rank).toEqual(driver);
  }, 600_000);
}

testImports({ loader: "tsx", type: "module" }, 114);
testImports({ loader: "vitest", type: "module" }, 126);

// In a CommonJS project tsx turns imports into require(), so these are the cases that may differ from the above.
const cases: Trial["cases"] = [
  "jsonNamed",
  "jsBesideTs",
  "folderLater",
  "defaultExport",
  "defaultLater",
  "hashEither",
  "transpiledDefault",
  "dual",
  "workspaceCondition",
];
testImports({ loader: "tsx", type: "commonjs", cases }, 18);
testImports({ loader: "vitest", type: "commonjs", cases: [...cases, "topLevelAwait", "importOnly"] }, 22);

const node = process.env.TORCH_DISTRIBUTOR_TEST_NODE_24 ?? "";
requires(existsSync(node), "Node 24")("on Node 24", () =>
  testImports({ loader: "node", type: "module", node }, 58),
);
