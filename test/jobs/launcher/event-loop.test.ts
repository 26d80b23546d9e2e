import { expect, test } from "vitest";
import { report } from "torch-distributor";
import { quiet, useSandbox } from "../../helpers/sandbox.js";

useSandbox();
const COUNT = 400;

const floods = {
  log: () => console.log("line\n".repeat(COUNT - 1) + "line"),
  report: () => Promise.all(Array.from({ length: COUNT }, (_, step) => report({ step }))),
};

// Each event takes at least a millisecond, so a count bounds the time, and a busy machine only lowers the count.
test.for(Object.keys(floods))("a flood of %s events never holds the event loop for 50 ms", async (name) => {
  const cell = new Int32Array(new SharedArrayBuffer(4));
  let [total, sinceTick, most] = [0, 0, 0];
  const ticker = setInterval(() => (sinceTick = 0), 1);
  const distributor = quiet().on(name, () => {
    Atomics.wait(cell, 0, 0, total++ === 0 ? 500 : 1);
    most = Math.max(most, ++sinceTick);
  });
  await distributor.run(floods[name]).finally(() => clearInterval(ticker));
  expect(total).toBe(2 * COUNT);
  expect(most).toBeLessThan(25);
});
