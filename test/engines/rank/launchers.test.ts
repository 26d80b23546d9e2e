import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { LAUNCHERS } from "#lib/rank/launchers.js";
import { expect, test } from "vitest";
import { packageRoot } from "../../helpers/sandbox.js";
import { ENVIRONMENTS } from "../../rank/environments.js";
import { hasPython, python, requires } from "../helpers/python.js";

function evaluate(expression: string, env = {}): unknown {
  const code = `import dataclasses, json, torch_distributor as t; print(json.dumps(${expression}))`;
  const options = { env: { ...process.env, ...env }, cwd: join(packageRoot, "python") };
  return JSON.parse(execFileSync(python, ["-c", code], options).toString());
}

requires(hasPython, "Python")("Python's table of launchers", () => {
  test("equals TypeScript's, in the same order", () => {
    expect(evaluate("list(t._launchers.LAUNCHERS.items())")).toEqual(Object.entries(LAUNCHERS));
  });

  test.each(ENVIRONMENTS)("gives the same place under %s", (_, env, expected) => {
    const [rank, world_size, local_rank, local_world_size, node_rank] = expected;
    const place = { rank, world_size, local_rank, local_world_size, node_rank };
    expect(evaluate("dataclasses.asdict(t.get_context())", env)).toMatchObject(place);
  });
});
