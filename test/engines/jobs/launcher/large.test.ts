import { expect, test } from "vitest";
import { quiet, useSandbox } from "../../../helpers/sandbox.js";

useSandbox();

// Here for its time and memory alone.
test("1 GiB goes to a rank and comes back", async () => {
  const bytes = new Uint8Array(2 ** 30);
  bytes[bytes.length - 1] = 41;
  const result = await quiet({ numProcesses: 1 }).run((given) => (given[given.length - 1]++, given), bytes);
  expect([result.length, result.at(-1)]).toEqual([2 ** 30, 42]);
});
