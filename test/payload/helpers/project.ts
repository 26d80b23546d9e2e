import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const repository = fileURLToPath(new URL("../../..", import.meta.url));

/** The source of an expression for the path of `elsewhere()`, which a project's scripts load. */
export const ELSEWHERE = JSON.stringify(fileURLToPath(new URL("elsewhere.mjs", import.meta.url)));
export const TSX = fileURLToPath(import.meta.resolve("tsx/cli"));
export const VITEST = join(repository, "node_modules/vitest/vitest.mjs");
/** Leaves this package to Node, as vitest does when it is installed and not linked. */
export const VITEST_CONFIG = `export default { test: { server: { deps: { external: [/\\/dist\\//, /elsewhere/] } }, testTimeout: 600_000 } };`;

/** A user's project in a temporary folder, with this package installed. */
export class Project {
  root = realpathSync(mkdtempSync(join(tmpdir(), "payload project-")));

  /** `links` are symbolic links, as a workspace has in node_modules. */
  constructor(files: Record<string, string>, links: Record<string, string> = {}) {
    for (const [name, text] of Object.entries({ "package.json": "{}", ...files })) {
      mkdirSync(dirname(join(this.root, name)), { recursive: true });
      writeFileSync(join(this.root, name), text);
    }
    for (const [name, target] of Object.entries({ "node_modules/torch-distributor": repository, ...links })) {
      mkdirSync(dirname(join(this.root, name)), { recursive: true });
      symlinkSync(resolve(this.root, target), join(this.root, name));
    }
  }

  /** Runs Node there, and gives the JSON that it printed after `result: `. */
  async node(args: string[], { input = "", node = process.execPath } = {}) {
    const running = promisify(execFile)(node, args, { cwd: this.root });
    const { stdin, stdout: output } = running.child;
    // The REPL exits as soon as its input ends.
    stdin!.on("error", () => {}).write(input);
    output!.on("data", (text) => /result: |Uncaught/.test(text) && stdin!.end());
    const { stdout, stderr } = await running;
    const printed = /result: (.*)/.exec(stdout);
    if (!printed) throw new Error(`No result in:\n${stdout}${stderr}`);
    return JSON.parse(printed[1]!);
  }

  [Symbol.dispose]() {
    rmSync(this.root, { recursive: true });
  }
}
