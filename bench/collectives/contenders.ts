import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { peerPython } from "../support/python.js";

/** Runs one job, and gives the microseconds of a float32 all-reduce at each size. */
export type Contender = (ranks: number, sizes: number[]) => number[];

const durationMs = "200";
const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const command = here("../../dist/cli/main.js");

function run(program: string, args: string[], env: Record<string, string> = {}): string {
  return execFileSync(program, args, {
    encoding: "utf8",
    env: { ...process.env, OMP_NUM_THREADS: "1", ...env },
  });
}

const lastNumbers = (text: string) => text.match(/[\d.]+$/gm)!.map(Number);

export function ours(...flags: string[]): Contender {
  return (ranks, sizes) => {
    const args = [
      `--nproc-per-node=${ranks}`,
      `--sizes=${sizes.join()}`,
      `--duration-ms=${durationMs}`,
      ...flags,
    ];
    const { results } = JSON.parse(run(process.execPath, [command, "bench", "--json", ...args])) as {
      results: { microseconds: number }[];
    };
    return results.map(({ microseconds }) => microseconds);
  };
}

export const python: Contender = (ranks, sizes) => {
  const args = [
    command,
    "run",
    `--nproc-per-node=${ranks}`,
    here("all_reduce.py"),
    durationMs,
    ...sizes.map(String),
  ];
  return lastNumbers(run(process.execPath, args, { PYTHON_EXEC: peerPython(), GLOO_SOCKET_IFNAME: "lo" }));
};

/** Compiles the program into `folder`. Open MPI binds each rank to a core, as it does by default. */
export function openMpi(folder: string): Contender {
  const program = join(folder, "all_reduce");
  run("mpicc", ["-O3", "-o", program, here("all_reduce.c"), "-lm"]);
  const flags = ["--allow-run-as-root", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"];
  return (ranks, sizes) =>
    lastNumbers(run("mpirun", [...flags, "-np", String(ranks), program, durationMs, ...sizes.map(String)]));
}
