import fc from "fast-check";
import { expect, test } from "vitest";
import { LineSplitter, MAX_LINE_BYTES } from "#lib/jobs/agent/lines.js";
import { LogTail } from "#lib/jobs/agent/log-tail.js";

function split(chunks) {
  const splitter = new LineSplitter();
  return chunks.map((chunk) => splitter.push(chunk)).join("") + splitter.end();
}

const bytes = fc.string({ unit: fc.constantFrom("a", "\xff", "\0", "\n", "\r") });

test("where a stream is cut into chunks makes no difference to its lines", () => {
  const withoutBareReturns = (text) => text.replaceAll(/\r(?!\n)/g, "");
  fc.assert(
    fc.property(bytes.map(withoutBareReturns), fc.nat(20), (text, cut) => {
      const lines = text.replaceAll("\r\n", "\n");
      expect(split([text.slice(0, cut), text.slice(cut)])).toBe(/[^\n]$/.test(lines) ? `${lines}\n` : lines);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("no byte but a line break is lost or added", () => {
  const content = (text) => text.replaceAll(/[\r\n]/g, "");
  fc.assert(
    fc.property(fc.array(bytes), (chunks) => content(split(chunks)) === content(chunks.join(""))),
    { seed: 1, numRuns: 500 },
  );
});

test("a frame that was shown early is not shown again", () => {
  const splitter = new LineSplitter();
  const shown = ["plain", "\n\r1%", "", "\r2%", "\n"].map(
    (chunk) => splitter.push(chunk) + splitter.currentFrame(),
  );
  expect(shown).toEqual(["", "plain\n1%\r", "", "2%\r", "2%\n"]);
});

test("an endless line is cut between characters", () => {
  const text = "€".repeat(MAX_LINE_BYTES);
  const pieces = Buffer.from(split([Buffer.from(text).toString("latin1")]), "latin1")
    .toString()
    .split("\n");
  expect(pieces.length).toBeGreaterThan(3);
  expect(pieces.join("") === text).toBe(true);
});

test("the tail keeps stderr's last lines for a traceback, however busy stdout is", () => {
  const tail = new LogTail();
  tail.add("stderr", "1%\r");
  tail.add("stderr", "2%\rValueError\n");
  tail.add("stdout", `${"x\n".repeat(500)}${"y".repeat(9000)}\n`);
  expect(tail.lines("stderr")).toEqual(["ValueError"]);
  expect(tail.lines()).toEqual([...Array(99).fill("x"), "y".repeat(4000)]);
});
