/** A batch job that holds a background job's driver. The driver then starts the ranks inside that allocation. */
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { quoteForShell } from "../../../support/system/programs.js";
import type { ClusterRequest } from "../cluster.js";
import { endingIn } from "./ending.js";
import type { SlurmOptions } from "./options.js";
import { resourceFlags } from "./resources.js";

export interface Batch {
  options: SlurmOptions;
  size: Pick<ClusterRequest, "numProcesses" | "processesPerNode" | "useGpu" | "framework">;
}

async function runSlurm(program: string, args: string[], input = ""): Promise<string> {
  const running = promisify(execFile)(program, args);
  running.child.stdin!.on("error", () => {}).end(input);
  try {
    return (await running).stdout.trim();
  } catch (cause) {
    const { code, stderr } = cause as NodeJS.ErrnoException & { stderr?: string };
    const reason = code === "ENOENT" ? "It is not on the PATH." : stderr?.trim();
    throw new Error(`${program} failed. ${reason}`, { cause });
  }
}

/** Resolves to Slurm's id for the job. `log` gets what the command prints, through every requeue. */
export async function submitBatch({ options, size }: Batch, command: string[], log: string): Promise<string> {
  const sbatch = options.program?.includes("/") ? join(dirname(options.program), "sbatch") : "sbatch";
  const flags = [
    "--parsable",
    "--requeue",
    "--export=ALL",
    "--open-mode=append",
    `--output=${log.replaceAll("%", "%%")}`,
    ...resourceFlags(options, size),
  ];
  // With exec, Slurm's signals reach the driver, and the batch job ends when the driver does.
  const printed = await runSlurm(sbatch, flags, `#!/bin/sh\nexec ${command.map(quoteForShell).join(" ")}\n`);
  return printed.split("\n").at(-1)!.split(";")[0]!;
}

/** The options for the driver, which runs on the allocation's first node. The user's `args` went to sbatch. */
export function insideBatch(options: SlurmOptions): SlurmOptions {
  return { ...options, args: undefined, driverAddress: undefined };
}

/** `"waiting"` includes a job that is being requeued. Rejects if Slurm cannot be asked. */
export async function batchState(job: string): Promise<"running" | "waiting" | "gone"> {
  const state = await runSlurm("squeue", ["--noheader", "--all", "--format=%T", `--jobs=${job}`]).catch(
    (error: Error) => {
      if (error.message.includes("Invalid job id")) return "";
      throw error;
    },
  );
  if (state === "RUNNING") return "running";
  return /^(|COMPLETED|CANCELLED|FAILED|TIMEOUT|PREEMPTED|NODE_FAIL|BOOT_FAIL|DEADLINE|OUT_OF_MEMORY)$/.test(
    state,
  )
    ? "gone"
    : "waiting";
}

export async function cancelBatch(job: string): Promise<void> {
  await runSlurm("scancel", [job]);
}

/** Why Slurm last ended the batch job, such as "time limit", from its log. After scancel there is no such reason. */
export function reasonIn(log: string): string | undefined {
  return endingIn(log.split("\n").findLast((line) => line.includes("*** JOB ")) ?? "")?.reason;
}
