import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { pack } from "#lib/payload/index.js";
import { runPacked } from "../../payload/helpers/elsewhere.mjs";
import { ELSEWHERE, Project } from "../../payload/helpers/project.js";
import { requires } from "../helpers/python.js";

const repository = join(import.meta.dirname, "../../..");

for (const major of [22, 24]) {
  const node = process.env[`TORCH_DISTRIBUTOR_TEST_NODE_${major}`] ?? "";

  requires(existsSync(node), `Node ${major}`)(`on Node ${major}`, () => {
    test("the payload's own tests pass, under every loader", { timeout: 300_000 }, async () => {
      const vitest = [
        "node_modules/vitest/vitest.mjs",
        "run",
        "--project=unit",
        "--project=engines",
        "--reporter=json",
      ];
      const quick = ["closures", "modules", "refusals", "data"].map((name) => `test/payload/${name}.test.ts`);
      const files = [...quick, "test/engines/payload/loaders.test.ts"];
      const { stdout } = await promisify(execFile)(node, [...vitest, ...files], { cwd: repository }).catch(
        (error) => error,
      );
      const outcomes = JSON.parse(stdout).testResults.flatMap((file) => file.assertionResults);
      expect(outcomes.filter(({ status }) => status !== "passed")).toEqual([]);
      expect(JSON.parse(stdout)).toMatchObject({ success: true, testResults: { length: files.length } });
    });

    test("a rank runs what this Node packed, and answers it", async () => {
      class Lease {
        [Symbol.dispose]() {
          return new RangeError(process.versions.node);
        }
      }
      const packed = pack({ callable: (lease) => [lease, lease[Symbol.dispose]()], args: [new Lease()] });
      const [lease, error] = await runPacked(packed, { node });
      expect(lease).toBeInstanceOf(Lease);
      expect(error.stack).toMatch(new RegExp(`^RangeError: ${major}\\.`));
    });

    test("a callable travels from TypeScript whose types Node strips itself", async () => {
      using project = new Project({
        "scale.mts": "export const scale = (x: number): number => 2 * x;",
        "main.mts": `
          import { scale } from "./scale.mts"; import { elsewhere } from ${ELSEWHERE};
          class Box<T> { private value: T; constructor(value: T) { this.value = value; } get(): T { return this.value; } }
          console.log("result:", await elsewhere((box: Box<number>): number => scale(box.get()), new Box(4)));`,
      });
      expect(await project.node(["main.mts"], { node })).toBe(8);
    });
  });
}
