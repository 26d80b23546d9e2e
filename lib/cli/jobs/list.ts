import { Command } from "commander";
import { listJobs, pruneJobs } from "../../jobs/launcher/background/folders.js";
import { standingOf } from "../../jobs/launcher/background/state.js";
import { textTable } from "../../tune/results/text.js";
import { note } from "../note.js";
import { printResult } from "../print.js";

/** Such as "2027-01-31 14:05", in the local time zone. */
const localTime = (time: string) => new Date(time).toLocaleString("sv").slice(0, -3);

async function showJobs({ json }: { json?: boolean }): Promise<void> {
  await pruneJobs();
  const jobs = [];
  for (const job of await listJobs()) {
    const { id, name = null, command, time, slurmJob = null } = job.header;
    const { state } = await standingOf(job).catch(({ message }: Error) => {
      note(`the state of ${id} is unknown: ${message}`);
      return { state: "unknown" };
    });
    jobs.push({
      id,
      name,
      state,
      submitted: new Date(time).toISOString(),
      command,
      slurmJob,
      folder: job.folder,
    });
  }
  if (json) return printResult(JSON.stringify(jobs, null, 2));
  if (jobs.length === 0) return note('there are no background jobs. Start one with "run --detach"');
  const rows = jobs.map(({ id, name, state, submitted, slurmJob, command }) => [
    id,
    name ?? "",
    state,
    localTime(submitted),
    slurmJob ? `Slurm job ${slurmJob}` : "",
    command,
  ]);
  printResult(
    textTable({ columns: ["id", "name", "state", "submitted", "batch", "command"], rows }).join("\n"),
  );
}

export default function jobsCommand(): Command {
  return new Command()
    .description("List your background jobs, the oldest first. A job is removed 30 days after it ended.")
    .option("--json", "print them as JSON")
    .action(showJobs);
}
