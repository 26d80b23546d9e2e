// Usage: npm run bench [-- NAME...]. Each benchmark is a file beside this one, and runs in a process of its own.

import { spawnSync } from "node:child_process";
import { cpus } from "node:os";

const benchmarks = [
  "collectives",
  "commit",
  "exported",
  "fast-python",
  "federated",
  "hosts",
  "launch",
  "layers",
  "loader",
  "matmul",
  "operator",
  "recovery",
  "sharding",
  "table",
  "training",
  "transfer",
  "tune",
  "weights",
];
const wanted = process.argv.length > 2 ? process.argv.slice(2) : benchmarks;

const unknown = wanted.find((name) => !benchmarks.includes(name));
if (unknown) throw new Error(`There is no benchmark "${unknown}". Choose from: ${benchmarks.join(", ")}.`);

if (wanted.length === 1) {
  const { default: run } = (await import(`./${wanted[0]}.js`)) as { default: () => Promise<void> };
  await run();
} else {
  console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`);
  for (const name of wanted) {
    console.log();
    const { status } = spawnSync(process.execPath, [...process.execArgv, process.argv[1]!, name], {
      stdio: "inherit",
    });
    if (status !== 0) process.exitCode = 1;
  }
}
