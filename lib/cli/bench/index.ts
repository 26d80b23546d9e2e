import { Command, Option } from "commander";
import type { Backend } from "../../distributed/index.js";
import { TorchDistributor } from "../../jobs/launcher/distributor.js";
import { printResult } from "../print.js";
import { integer, only } from "../values.js";
import type { Measurement, Settings } from "./measure.js";
import { defaultSizes, formatSize, parseSizes } from "./sizes.js";
import { workloads } from "./workloads.js";

interface Flags extends Omit<Settings, "backend"> {
  nprocPerNode: number;
  backend: Backend[];
  json?: true;
}

const parseBackends = (text: string) => text.split(",").map(only<Backend>("shm", "gloo", "nccl"));

function printRow(...cells: string[]): void {
  console.log(cells.map((cell, index) => (index === 0 ? cell.padEnd(8) : cell.padStart(12))).join(""));
}

async function bench({ nprocPerNode: ranks, backend: backends, json, ...settings }: Flags): Promise<void> {
  const { collective, awaited } = settings;
  if (!json) {
    console.log(`${collective}${awaited ? "" : "Sync"} of float32 on ${ranks} ranks`);
    printRow("backend", "size", "µs", "bus GB/s");
  }
  const results = [];
  for (const backend of backends) {
    const distributor = new TorchDistributor({
      numProcesses: ranks,
      useGpu: backend === "nccl",
      stdio: "silent",
    });
    const target = { module: new URL("measure.js", import.meta.url), export: "measure" };
    for (const measurement of (await distributor.run(target, { ...settings, backend })) as Measurement[]) {
      const { bytes, microseconds, busGigabytesPerSecond } = measurement;
      results.push({ backend, ...measurement });
      if (!json)
        printRow(backend, formatSize(bytes), microseconds.toFixed(2), busGigabytesPerSecond.toFixed(3));
    }
  }
  if (json) printResult(JSON.stringify({ collective, ranks, awaited, results }, null, 2));
}

export default function benchCommand(): Command {
  return new Command()
    .description("Measure a collective's latency and bus bandwidth on this host, and check every result.")
    .option("--nproc-per-node <count>", "the number of ranks", (text) => integer(text, 1), 2)
    .addOption(
      new Option("--backend <names>", "some of shm, gloo and nccl")
        .argParser(parseBackends)
        .default(["shm", "gloo"], "shm,gloo"),
    )
    .addOption(
      new Option("--collective <name>", "what to measure")
        .choices(Object.keys(workloads))
        .default("allReduce"),
    )
    .addOption(
      new Option("--sizes <sizes>", "the whole message, in bytes")
        .argParser(parseSizes)
        .default(parseSizes(defaultSizes), defaultSizes),
    )
    .option("--awaited", "await the async call, in place of its Sync twin", false)
    .option("--duration-ms <ms>", "how long to spend on each size", (text) => integer(text), 300)
    .option("--json", "print JSON in place of a table")
    .action(bench);
}
