import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { findProgram } from "#lib/support/system/programs.js";
import { temporaryFolder } from "../../helpers/folders.js";

afterEach(() => vi.unstubAllEnvs());

test("a folder, or a file that cannot be run, is no program", () => {
  const folders = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
  mkdirSync(join(folders[0], "tool"));
  writeFileSync(join(folders[1], "tool"), "", { mode: 0o644 });
  writeFileSync(join(folders[2], "tool"), "", { mode: 0o755 });
  vi.stubEnv("PATH", folders.join(":"));
  expect(findProgram("absent", "tool")).toBe(join(folders[2], "tool"));
  expect(findProgram("absent")).toBeUndefined();
});
