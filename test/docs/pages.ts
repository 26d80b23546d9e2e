// Reads the manual's pages, so that tests check the very text that users copy.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { cli, packageRoot } from "../helpers/sandbox.js";

export const readPage = (name: string) => readFileSync(join(packageRoot, name), "utf8");

export function allPages(): Record<string, string> {
  const docs = readdirSync(join(packageRoot, "docs")).filter((name) => name.endsWith(".md"));
  const names = ["README.md", "CONTRIBUTING.md", ...docs.map((name) => `docs/${name}`)];
  return Object.fromEntries(names.map((name) => [name, readPage(name)]));
}

/** The listings whose first line is a comment with a file's name, by that name. */
export function filesIn(page: string): Record<string, string> {
  const listings = page.matchAll(/^```\w+\n((?:\/\/|#) ([\w-]+\.\w+)\n[^]*?)^```/gm);
  return Object.fromEntries(Array.from(listings, ([, code, name]) => [name, code]));
}

const PROGRAMS = { tsx: join(packageRoot, "node_modules/.bin/tsx"), "torch-distributor": cli };

/** The page's `$ npx …` that has `text` in it, as arguments for Node, and the lines that the page shows under it. */
export function commandIn(page: string, text: string): { args: string[]; shown: string[] } {
  const commands = Array.from(page.matchAll(/^```console\n\$ npx (.*)\n([^]*?)\n```/gm));
  const [, line, output] = commands.find(([, line]) => line.includes(text));
  const [program, ...args] = line.split(" ");
  return { args: [PROGRAMS[program], ...args], shown: output.split("\n") };
}

/**
 * Checks that a command succeeded, and printed what the page shows. Ranks print in any order, and with a prefix since
 * this is a pipe. A fraction may differ a little from one processor to the next.
 */
export function expectShown({ code, stdout, stderr }, shown: string[]): void {
  const parse = (lines: string[], read: (fraction: number) => unknown) =>
    lines
      .toSorted()
      .map((line) => line.split(/(\d+\.\d+)/).map((part, index) => (index % 2 ? read(Number(part)) : part)));
  expect(code, stderr).toBe(0);
  const printed = stdout.replaceAll(/^\[rank \d+\] /gm, "").trimEnd();
  expect(parse(printed.split("\n"), Number)).toEqual(parse(shown, (fraction) => expect.closeTo(fraction, 1)));
}

/** Saves a page's listings in `sandbox`, runs its command that has `text` in it, and checks what that prints. */
export async function follow(sandbox, name: string, text: string) {
  const page = readPage(name);
  for (const [file, code] of Object.entries(filesIn(page))) sandbox.write(file, code);
  const { args, shown } = commandIn(page, text);
  const outcome = await sandbox.node(args).done;
  expectShown(outcome, shown);
  return outcome;
}
