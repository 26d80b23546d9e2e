// Runs once before these tests: makes a git repository of the working tree, and a tarball with the prebuilt addon.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, realpathSync, symlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packageRoot } from "#lib/support/system/package.js";

const run = (cwd: string, program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });

export default function pack({ provide }) {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "install-test-")));
  const repository = join(scratch, "repository");
  const files = run(packageRoot, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const name of [...files.split("\0"), "prebuilds"]) {
    const path = join(packageRoot, name);
    if (name && existsSync(path)) cpSync(path, join(repository, name), { recursive: true });
  }
  run(repository, "git", "init");
  run(repository, "git", "add", "--all");
  run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test");

  symlinkSync(join(packageRoot, "node_modules"), join(repository, "node_modules"));
  const name = run(repository, "npm", "pack", "--silent", "--pack-destination", scratch).trim();
  provide("packed", { scratch, tarball: join(scratch, name), gitUrl: `git+file://${repository}` });
  return () => rm(scratch, { recursive: true, force: true });
}
