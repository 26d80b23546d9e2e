import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import * as atomic from "#lib/support/records/atomic.js";
import { temporaryFolder } from "../../helpers/folders.js";
import { canMakeSmallDisk, withSmallDisk } from "../../helpers/small-disk.js";

const writeLarge = (path, text) => atomic.writeLargeFileSync(path, (file) => fs.writeFileSync(file, text));

describe.each([
  ["writeSmallFile", atomic.writeSmallFile, "text"],
  ["writeSmallFileSync", atomic.writeSmallFileSync, "text"],
  ["writeLargeFileSync", writeLarge, "(file) => fs.writeFileSync(file, text)"],
])("%s", (name, write, argument) => {
  test.each([0o600, 0o666])("keeps the mode %i, and writes through a link", async (mode) => {
    const folder = temporaryFolder();
    const [file, link] = [join(folder, "file"), join(folder, "link")];
    fs.writeFileSync(file, "old");
    fs.chmodSync(file, mode);
    fs.symlinkSync("file", link);
    await Promise.resolve(write(link, "new"));
    expect([fs.readFileSync(file, "utf8"), fs.statSync(file).mode & 0o777]).toEqual(["new", mode]);
    expect(fs.readlinkSync(link)).toBe("file");
    expect(fs.readdirSync(folder).sort()).toEqual(["file", "link"]);
  });

  test("the last of many unawaited calls wins", async () => {
    const file = join(temporaryFolder(), "file");
    await Promise.all([9, 7, 5, 1].map(async (size) => write(file, "x".repeat(4 ** size))));
    expect(fs.readFileSync(file, "utf8")).toBe("xxxx");
  });

  test.skipIf(!canMakeSmallDisk)(
    "on a disk with room for a part, it fails and leaves only the old file",
    () => {
      const folder = temporaryFolder();
      const script = `
      import * as fs from "node:fs";
      import { ${name} as write } from "#lib/support/records/atomic.js";
      const [path, text] = ["${folder}/file", "x".repeat(50_000)];
      fs.writeFileSync(path, "old");
      try { await write(path, ${argument}); } catch ({ code, message }) { console.log(code, message); }
      console.log(fs.readdirSync("${folder}").join(), fs.readFileSync(path, "utf8"));`;
      const printed = execFileSync(
        ...withSmallDisk(folder, 16, [process.execPath, "--input-type=module", "-e", script]),
      );
      expect(String(printed).split("\n")).toEqual([
        `ENOSPC Could not write ${folder}/file: ENOSPC: no space left on device, write`,
        "file old",
        "",
      ]);
    },
  );
});

test("a large file goes through a link whose target is missing, and refuses a loop of links", () => {
  const folder = temporaryFolder();
  fs.symlinkSync("file", join(folder, "link"));
  fs.symlinkSync("loop", join(folder, "loop"));
  writeLarge(join(folder, "link"), "new");
  expect(fs.readFileSync(join(folder, "file"), "utf8")).toBe("new");
  expect(() => writeLarge(join(folder, "loop"), "new")).toThrow(/Could not write .*loop: ELOOP/);
});

test("a large file is written into a pipe, which stays a pipe", () => {
  const pipe = join(temporaryFolder(), "pipe");
  execFileSync("mkfifo", [pipe]);
  const reader = fs.openSync(pipe, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  writeLarge(pipe, "new");
  expect([fs.readFileSync(reader, "utf8"), fs.statSync(pipe).isFIFO()]).toEqual(["new", true]);
  fs.closeSync(reader);
});

test("a copy of several chunks is exact", () => {
  const folder = temporaryFolder();
  const bytes = Buffer.alloc(2.5 * 2 ** 20, "seven b");
  fs.writeFileSync(join(folder, "source"), bytes);
  atomic.copyLargeFileSync(join(folder, "source"), join(folder, "copy"));
  expect(fs.readFileSync(join(folder, "copy")).equals(bytes)).toBe(true);
});
