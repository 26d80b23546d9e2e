/** The driver of a job from `run --detach`. */
import { drive } from "../../jobs/launcher/background/drive.js";
import type { RunOrder } from "./detach.js";
import type { RunFlags } from "./flags.js";
import runCommand from "./index.js";
import { planRun } from "./plan.js";

await drive<RunOrder>(async ({ words, cluster }) => {
  const command = runCommand()
    .action(() => {})
    .parse(words, { from: "user" });
  const [file, args] = command.processedArgs as [string, string[]];
  const { plan, logs } = await planRun(file, args, command.opts<RunFlags>(), cluster);
  // The record has the ranks' lines, so they are not printed.
  return {
    plan: { ...plan, prefix: (source) => void logs.prefix(source) },
    onJob: (job) => logs.duplicateLines(job),
  };
});
