import { Command } from "commander";
import { printResult } from "../print.js";
import { checkAllReduce } from "./all-reduce.js";
import type { Finding } from "./finding.js";
import { checkAddon, checkCompiler, checkGpus, checkLibtorch, checkSystem } from "./native.js";
import { checkEngines, checkOptionalPackages, checkPython, checkSharedMemory } from "./surroundings.js";

/** A check that could only repeat an earlier problem is left out. */
async function* examine(): AsyncGenerator<Finding> {
  const system = checkSystem();
  yield system;
  const addon = system.status === "ok" ? await checkAddon() : undefined;
  if (addon) yield* [checkLibtorch(), addon, checkCompiler()];
  yield await checkGpus();
  yield await checkPython();
  yield* checkEngines();
  yield checkOptionalPackages();
  if (addon) yield checkSharedMemory();
  if (!addon || addon.status === "problem") return;
  yield await checkAllReduce("shm");
  yield await checkAllReduce("gloo");
}

function print(finding: Finding): void {
  const start = finding.status.padEnd(9) + finding.subject.padEnd(19);
  const text = finding.status === "ok" ? finding.detail : `${finding.detail}\n${finding.fix}`;
  console.log(start + text.replaceAll("\n", `\n${" ".repeat(start.length)}`));
}

async function doctor({ json }: { json?: true }): Promise<void> {
  const findings = [];
  for await (const finding of examine()) {
    findings.push(finding);
    if (!json) print(finding);
  }
  if (json) printResult(JSON.stringify(findings, null, 2));
  if (findings.some(({ status }) => status === "problem")) process.exitCode = 1;
}

export default function doctorCommand(): Command {
  return new Command()
    .description(
      "Report libtorch, the addon, GPUs, Python, cluster engines and shared memory, run an all-reduce on two " +
        "ranks, and say how to mend what is wrong. It changes nothing, and exits with 1 if it finds a problem.",
    )
    .option("--json", "print JSON in place of a table")
    .action(doctor);
}
