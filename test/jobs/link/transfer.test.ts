import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import {
  checkRelativePath,
  contentEntry,
  listFiles,
  partsOf,
  partsOfOutput,
  receiveFiles,
} from "#lib/jobs/link/transfer/index.js";
import { useSandbox } from "../../helpers/sandbox.js";
import { resolve } from "node:path";

const sandbox = useSandbox();
const text = (path, content = "text") => contentEntry(path, [Buffer.from(content)]);

const transfer = async (entries, options) =>
  receiveFiles(partsOf(await entries), sandbox.path("to"), options);
const expectRefusal = (outcome, message) => expect(outcome).rejects.toThrow(message);

test("copies a folder, with empty files and folders, modes, odd names and what links lead to", async () => {
  const big = randomBytes(6 * 2 ** 20 + 1);
  fs.writeFileSync(sandbox.path("big"), big, { mode: 0o644 });
  sandbox.write("from/a b/é\n.sh", "");
  fs.mkdirSync(sandbox.path("from/empty"));
  fs.symlinkSync("../big", sandbox.path("from/link"));
  const progress = [];
  const received = await transfer(listFiles(sandbox.path("from")), {
    onProgress: (p) => progress.push(p),
  });

  expect(received.files).toEqual(["a b/é\n.sh", "link"]);
  expect(fs.readFileSync(sandbox.path("to/link")).equals(big)).toBe(true);
  const modes = ["a b/é\n.sh", "link", "empty"].map(
    (name) => fs.lstatSync(sandbox.path("to", name)).mode & 0o170100,
  );
  expect(modes).toEqual([0o100100, 0o100000, 0o040100]);
  expect(progress.at(-1)).toEqual({ bytes: big.length, totalBytes: big.length });
});

test("a file that only its owner may read stays so", async () => {
  for (const mode of [0o600, 0o700]) fs.chmodSync(sandbox.write(`from/${mode}`, ""), mode);
  await transfer(listFiles(sandbox.path("from")));
  for (const mode of [0o600, 0o700]) expect(fs.statSync(sandbox.path(`to/${mode}`)).mode & 0o777).toBe(mode);
});

test("a path that is accepted stays inside the folder", () => {
  const parts = fc.array(fc.constantFrom("..", ".", "", "a", "..a", "\0", " "), { maxLength: 5 });
  fc.assert(
    fc.property(parts, (names) => {
      const path = names.join("/");
      const isPlain = names.length > 0 && names.every((name) => ["a", "..a", " "].includes(name));
      if (isPlain) {
        checkRelativePath(path);
        expect(resolve("/folder", path)).toBe(`/folder/${path}`);
      } else {
        expect(() => checkRelativePath(path)).toThrow("does not stay inside");
      }
    }),
    { seed: 1 },
  );
});

test("writes nothing outside the folder, by a path or through a link that is there", async () => {
  sandbox.write("outside/kept", "kept");
  fs.mkdirSync(sandbox.path("to"));
  fs.symlinkSync("../outside", sandbox.path("to/folder"));
  fs.symlinkSync("../outside/kept", sandbox.path("to/file"));
  await expectRefusal(transfer([text("../outside/new")]), "does not stay inside");
  await expectRefusal(transfer([text(sandbox.path("outside/new"))]), "does not stay inside");
  await expectRefusal(transfer([text("folder/new")]), "is no folder");
  await expectRefusal(transfer([text("file")]), "EEXIST");
  expect(fs.readdirSync(sandbox.path("outside"))).toEqual(["kept"]);
  expect(sandbox.read("outside/kept")).toBe("kept");
});

test("a confined listing refuses or skips links that leave the folder, loop or lead nowhere", async () => {
  sandbox.write("from/file", "");
  const links = { broken: "missing", inside: "file", loop: ".", outside: "../package.json" };
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, sandbox.path("from", name));
  const skipped = [];
  const entries = await listFiles(sandbox.path("from"), {
    confined: true,
    onSkip: (path) => skipped.push(path),
  });
  expect(entries.map(({ path }) => path)).toEqual(["file", "inside"]);
  expect(skipped).toEqual(["broken", "loop", "outside"].map((name) => sandbox.path("from", name)));

  const listing = listFiles(sandbox.path("from"), { confined: true });
  await expectRefusal(transfer(listing), "broken cannot be sent: it is a link that leads nowhere");
});

test("refuses too much before any of it is written, and holds a sender to what it announced", async () => {
  await expectRefusal(transfer([text("a"), text("b")], { maxFiles: 1 }), "2 files and folders are more than");
  await expectRefusal(
    transfer([text("a"), text("b")], { maxBytes: 7 }),
    "8 bytes are more than the limit of 7",
  );
  expect(sandbox.has("to")).toBe(false);
  await expectRefusal(transfer([{ ...text("a"), size: 1 }], { maxBytes: 1 }), "not of the size");
});

test("fails when a file shrinks, or the parts stop early or are out of order", async () => {
  sandbox.write("from/file", "long enough");
  const entries = await listFiles(sandbox.path("from"));
  sandbox.write("from/file", "short");
  await expectRefusal(transfer(entries), "changed while it was being sent");

  const parts = [];
  for await (const part of partsOf([text("a"), { type: "folder", path: "b" }, text("c")])) parts.push(part);
  for (let length = 1; length < parts.length; length++) {
    const cut = receiveFiles(parts.slice(0, length), sandbox.path(`cut-${length}`));
    await expectRefusal(cut, /were announced, but \d came|not of the size that was announced/);
  }
  await expectRefusal(receiveFiles(parts.slice(2), sandbox.path("headless")), "data came before its file");
});

test("names what it leaves out of a job's output, with the true reason", async () => {
  sandbox.write("from/good", "good");
  fs.writeFileSync(Buffer.from(sandbox.path("from/caf\xe9"), "latin1"), "");
  fs.symlinkSync("self", sandbox.path("from/self"));
  expect(await receiveFiles(partsOfOutput(sandbox.path("from")), sandbox.path("to"))).toEqual({
    files: ["good"],
    skipped: ["caf\\xe9: its name is not UTF-8", "self: it is a link that leads nowhere"],
  });
});
