import { Command } from "commander";
import { statusOf } from "../../jobs/launcher/background/attachment.js";
import { findJob } from "../../jobs/launcher/background/folders.js";
import { standingOf } from "../../jobs/launcher/background/state.js";
import { describeRanks } from "../../jobs/launcher/status/text.js";
import { stringifyJson } from "../../support/records/json.js";
import { printResult } from "../print.js";

async function showStatus(id: string, { json }: { json?: boolean }): Promise<void> {
  const job = await findJob(id);
  const { state, ranks } = await statusOf(job);
  const error = ranks.length === 0 ? (await standingOf(job)).error?.message : undefined;
  if (json) return printResult(stringifyJson({ state, error, ranks }, { indent: 2, strict: true }));
  const { name, command, slurmJob } = job.header;
  const about = [name, command, slurmJob && `Slurm job ${slurmJob}`].filter(Boolean).join(", ");
  printResult(
    [`${job.header.id} (${about}): ${state}`, ...(error ? [error] : describeRanks(ranks))].join("\n"),
  );
}

export default function statusCommand(): Command {
  return new Command()
    .description("Show a background job's state, and each rank's last report, collective and stack.")
    .argument("<id>", "the job's id or name")
    .option("--json", "print it as JSON")
    .action(showStatus);
}
