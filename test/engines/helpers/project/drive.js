// A user's driver: `node drive.js JOB OPTIONS`. It cancels when its input ends, and prints how the job ended as JSON.
import { TorchDistributor } from "torch-distributor";

const [name, options] = process.argv.slice(2);
const jobs = await import("./jobs.js");
const distributor = new TorchDistributor(JSON.parse(options));
const events = { report: [], restart: [], notice: [] };
distributor.on("report", (event) => events.report.push(event));
distributor.on("restart", ({ error }) => events.restart.push(error.message));
distributor.on("notice", ({ message }) => events.notice.push(message));

// Under `reuseRanks` the job is the third on its hosts. The driver never calls close(), and must exit all the same.
const earlier = [];
if (JSON.parse(options).reuseRanks)
  while (earlier.length < 2) earlier.push(await distributor.runAll(jobs.countRuns));

const job = name.includes(".") ? distributor.start(name, { args: [50] }) : distributor.start(jobs[name]);
process.stdin.on("end", () => job.cancel()).resume();
const outcome = await job.result.then(
  (value) => ({ value }),
  (error) => ({
    error: { ...error, message: error.message, cause: error.cause?.stack, logTail: error.logTail },
  }),
);
process.stdin.destroy();
console.log(JSON.stringify({ ...outcome, ...events, earlier }));
