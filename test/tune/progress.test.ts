import { expect, test, vi } from "vitest";
import { Progress } from "#lib/tune/running/progress.js";

/** What two trials of three make `Progress` write, where stderr is a stand-in with these properties. */
function outputOn(terminal) {
  const trials = [1, 2, 3].map((lr) => ({ id: `t${lr}`, config: { lr }, status: "PENDING" }));
  let output = "";
  vi.useFakeTimers();
  vi.stubEnv("TERM", "xterm");
  const write = (text) => Boolean((output += text));
  const stream = Object.assign(Object.create(process.stderr), { write }, terminal);
  vi.spyOn(process, "stderr", "get").mockReturnValue(stream);
  try {
    const progress = new Progress(trials, {
      path: "runs/a",
      metric: "los",
      expectedMetrics: ["los"],
      verbose: true,
    });
    for (const [trial, error] of [[trials[0]], [trials[2], new Error("boom\nmore")]]) {
      trial.status = "RUNNING";
      progress.started(trial);
      progress.reported(trial, { loss: 0.5, training_iteration: 1 });
      vi.advanceTimersByTime(5000);
      progress.reported(trial, { loss: 0.25, training_iteration: 2 });
      if (error) progress.noticed(trial, "Waiting in the queue");
      trial.status = error ? "ERROR" : "TERMINATED";
      progress.ended(trial, error, false);
    }
    progress.finish();
    return output;
  } finally {
    vi.useRealTimers();
    vi.restoreAllMocks();
    vi.unstubAllEnvs();
  }
}

const WARNING = 'Warning: no trial has reported a number for "los". Did you mean "loss"?';
const LAST_TABLE = `Sweep of 3 trials: 1 pending, 1 terminated, 1 failed, in runs/a
trial  status      lr  iter  time (s)  loss
t1     TERMINATED   1     2            0.25
t2     PENDING      2
t3     ERROR        3     2            0.25
`;

test("away from a terminal, progress is plain lines", () => {
  expect(outputOn({ isTTY: false })).toBe(`Sweep of 3 trials: 3 pending, in runs/a
[t1] started: lr=1
[t1] iteration 2: loss=0.25
[t1] finished after iteration 2: loss=0.25
${WARNING}
[t3] started: lr=3
[t3] iteration 2: loss=0.25
[t3] Waiting in the queue
[t3] failed: boom
${LAST_TABLE}`);
});

test("on a terminal, a table that fits is redrawn below the lines that stay", () => {
  const pieces = outputOn({ isTTY: true, rows: 5 }).split("\x1b[4F\x1b[J");
  expect(pieces).toHaveLength(3);
  expect(pieces[0]).toMatch(/\nt1 +RUNNING +1 +1 +0.5\n… and 2 more/);
  expect(pieces[1]).toMatch(/^Warning: .*\nt3 +RUNNING/s);
  expect(pieces[2]).toBe(`[t3] Waiting in the queue\n[t3] failed: boom\n${LAST_TABLE}`);
});
