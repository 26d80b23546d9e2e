import { Command } from "commander";
import { cancelJob, followEvents } from "../../jobs/launcher/background/attachment.js";
import { findJob } from "../../jobs/launcher/background/folders.js";
import { hasEnded, standingOf } from "../../jobs/launcher/background/state.js";
import { note } from "../note.js";

async function cancel(id: string, { kill }: { kill?: boolean }): Promise<void> {
  const job = await findJob(id);
  const before = await standingOf(job);
  if (hasEnded(before)) return note(`job ${job.header.id} has already ended: ${before.state}`);
  await cancelJob(job, kill ? "SIGKILL" : "SIGTERM");
  const { state } = await followEvents(job, () => {});
  note(`job ${job.header.id} has ended: ${state}`);
}

export default function cancelCommand(): Command {
  return new Command()
    .description("End a background job, and wait until it is gone. The ranks get SIGTERM, and time to save.")
    .argument("<id>", "the job's id or name")
    .option("--kill", "kill the ranks at once")
    .action(cancel);
}
