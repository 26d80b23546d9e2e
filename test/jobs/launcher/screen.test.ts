import xterm from "@xterm/headless";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Screen } from "#lib/jobs/launcher/screen.js";

const size = { rows: 24, columns: 40 };
const latin1 = (text) => Buffer.from(text).toString("latin1");

/** The lines that a real terminal emulator holds after these writes, each `[source, text]`, and their sources' ends. */
async function linesAfter(writes) {
  const screen = new Screen(() => size);
  const drawn = writes.map(([source, text, isPrompt]) => screen.write(source, latin1(text), isPrompt));
  const ends = [...new Set(writes.map(([source]) => source))].map((source) => screen.end(source));
  const terminal = new xterm.Terminal({
    cols: size.columns,
    rows: size.rows,
    convertEol: true,
    allowProposedApi: true,
  });
  await new Promise((resolve) =>
    terminal.write(Buffer.from([...drawn, ...ends].join(""), "latin1"), resolve),
  );
  const lines = [];
  for (let index = 0; index < terminal.buffer.active.length; index++) {
    const row = terminal.buffer.active.getLine(index);
    lines.push((row.isWrapped ? lines.pop() : "") + row.translateToString(true));
  }
  return lines.map((line) => line.trimEnd()).filter(Boolean);
}

const bar = (text) => `\r${text}`;
const nestedBar = (text) => `\n\r${text}\x1b[A`;

test("one source's bytes pass unchanged", () => {
  const piece = fc.constantFrom(
    "a",
    "\n",
    "\r",
    "\x1b[A",
    "\x1b[3F",
    "\x1b[2B",
    "\x1b[31m",
    "\x1b[H",
    "\xc3",
  );
  const writes = fc.array(fc.array(piece).map((pieces) => pieces.join("")));
  const passes = fc.property(writes, (texts) => {
    const screen = new Screen(() => size);
    expect(texts.map((text) => screen.write("only", text))).toEqual(texts);
  });
  fc.assert(passes, { seed: 1 });
});

test("lines that are written in pieces, among other sources' pieces and bars, all end up whole and in order", async () => {
  const word = fc.constantFrom("x", "é", "\x1b[1mbold\x1b[0m", "y".repeat(45));
  const step = fc.oneof(
    fc.tuple(fc.constantFrom("a", "b"), fc.oneof(word, fc.constant("\n"))),
    fc.tuple(fc.constantFrom("c", "d"), fc.constantFrom(bar("#outer"), nestedBar("#inner"))),
  );
  const staysWhole = fc.asyncProperty(fc.array(step, { maxLength: 30, size: "max" }), async (steps) => {
    const writes = steps.map(([source, text]) => [
      source,
      source < "c" && text !== "\n" ? source + text : text,
    ]);
    const lines = await linesAfter(writes);
    for (const name of ["a", "b"]) {
      const written = writes.flatMap(([source, text]) => (source === name ? text : [])).join("");
      const expected = written
        .replaceAll("\x1b[1m", "")
        .replaceAll("\x1b[0m", "")
        .split("\n")
        .filter(Boolean);
      expect(lines.filter((line) => line.startsWith(name))).toEqual(expected);
    }
  });
  await fc.assert(staysWhole, { seed: 2, numRuns: 150 });
});

test("a bar stays below the lines that others print", async () => {
  const writes = [
    ["0", bar("1%")],
    ["0", nestedBar("inner")],
    ["1", "first\n"],
    ["0", bar("2%")],
    ["1", "second\n"],
  ];
  expect(await linesAfter(writes)).toEqual(["first", "second", "2%"]);
});

test("a display that redraws its rows does not climb over another's line", async () => {
  const redraw = "\r\x1b[2K\x1b[1A\x1b[2Ktop 2\nbottom 2";
  const lines = await linesAfter([
    ["0", "top 1\nbottom 1"],
    ["1", "line\n"],
    ["0", redraw],
  ]);
  expect(lines.slice(-3)).toEqual(["line", "top 2", "bottom 2"]);
});

test("a prompt is not drawn again once it may have been answered", () => {
  const screen = new Screen(() => size);
  screen.write("0", "go on? ", true);
  expect(screen.write("1", "line\n") + screen.write("0", "going\n")).toBe("line\ngoing\n");
});

test("a row that is taller than the screen is kept where it is", async () => {
  const long = ".".repeat(size.rows * size.columns + 1);
  expect(
    await linesAfter([
      ["0", long],
      ["1", "line\n"],
    ]),
  ).toEqual([long, "line"]);
});
