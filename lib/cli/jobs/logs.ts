import { once } from "node:events";
import { Command } from "commander";
import { followEvents } from "../../jobs/launcher/background/attachment.js";
import { findJob } from "../../jobs/launcher/background/folders.js";
import type { Emit, LogEvent, NoticeEvent } from "../../jobs/launcher/events.js";
import { EventReader } from "../../jobs/launcher/record/reader.js";
import { TrainingError } from "../../jobs/launcher/training-error.js";
import { reportFailure } from "../failure.js";
import { note } from "../note.js";
import { integer } from "../values.js";

interface Flags {
  follow?: boolean;
  rank?: number;
}

const streams = [process.stdout, process.stderr];

/** A long log is read no faster than a pager takes it. */
const drained = () =>
  Promise.all(streams.filter((stream) => stream.writableNeedDrain).map((stream) => once(stream, "drain")));

async function showLogs(id: string, { follow, rank: only }: Flags): Promise<void> {
  const job = await findJob(id);
  // The reader may leave early, as `| head` does.
  for (const stream of streams)
    stream.on("error", ({ code }: NodeJS.ErrnoException) => process.exit(code === "EPIPE" ? 0 : 1));
  const print: Emit = (name, event) => {
    if (name === "notice" && only === undefined) note((event as NoticeEvent).message);
    if (name !== "log") return;
    const { rank, stream, line } = event as LogEvent;
    if (only === undefined) process[stream].write(`[rank ${rank}] ${line}\n`);
    else if (rank === only) process[stream].write(`${line}\n`);
  };
  if (!follow) return new EventReader(job.folder).emitNew(print, drained);
  const { error } = await followEvents(job, print, drained);
  if (error instanceof TrainingError) process.exitCode = reportFailure(error, only !== undefined);
  else if (error) throw error;
}

export default function logsCommand(): Command {
  return new Command()
    .description("Print what a background job's ranks have written, from its start.")
    .argument("<id>", "the job's id or name")
    .option("-f, --follow", "go on until the job ends, and exit as it did. Ctrl-C leaves it running")
    .option("--rank <rank>", "only this rank's lines, with no prefix", (text) => integer(text))
    .action(showLogs);
}
