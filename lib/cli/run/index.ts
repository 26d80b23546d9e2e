import { existsSync } from "node:fs";
import { Command, type ParseOptionsResult } from "commander";
import { signalExitCode } from "../../support/system/signals.js";
import { Job } from "../../jobs/launcher/job.js";
import { TrainingError } from "../../jobs/launcher/training-error.js";
import { reportFailure } from "../failure.js";
import { note } from "../note.js";
import { printResult } from "../print.js";
import { isSpareDriver, readCluster } from "./cluster.js";
import { normalizeArguments, type RunFlags, runFlags } from "./flags.js";
import { planRun } from "./plan.js";
import { forwardSignals } from "./signals.js";

class TorchrunCommand extends Command {
  override parseOptions(args: string[]): ParseOptionsResult {
    return super.parseOptions(normalizeArguments(args, this.options));
  }
}

async function run(file: string, args: string[], flags: RunFlags): Promise<void> {
  if (isSpareDriver(flags)) return;
  const cluster = await readCluster(flags);
  if (flags.detach) return (await import("./detach.js")).detach(file, args, flags, cluster);
  const { plan, logs } = await planRun(file, args, flags, cluster);
  if (flags.dryRun) return printResult(await plan.cluster.describe!());
  const job = new Job(plan);
  const endingSignal = forwardSignals(job, flags.signalsToHandle);
  logs.duplicateLines(job);
  try {
    await job.result;
  } catch (error) {
    if (!(error instanceof TrainingError)) throw error;
    const signal = endingSignal();
    if (!signal || error.failures.length > 0) process.exitCode = reportFailure(error, logs.hidesOutput);
    if (signal) process.exitCode = signalExitCode(signal);
  } finally {
    if (logs.folder && !flags.logDir && existsSync(logs.folder)) note(`the logs are in ${logs.folder}`);
  }
}

export default function runCommand(): Command {
  const command = new TorchrunCommand()
    .description(
      "Start a script on several processes. Takes torchrun's flags, with dashes or underscores, " +
        "and its PET_ variables.",
    )
    .argument("<file>", "a .js, .mjs, .cjs, .ts or .mts file for Node; any other for Python")
    .argument("[args...]", "passed to it untouched")
    .action(run);
  for (const [heading, options] of Object.entries(runFlags())) {
    for (const option of options) command.addOption(option.helpGroup(heading));
  }
  return command;
}
