import { Command, InvalidArgumentError } from "commander";
import { cachePath } from "../addon/setup/cache.js";
import { type CacheEntry, listCache, removeFromCache } from "../addon/setup/cache-entries.js";
import { forgetDeletedProjects } from "../addon/setup/cache-users.js";
import { printable, textTable } from "../tune/results/text.js";
import { printResult } from "./print.js";

interface Flags {
  prune?: true;
  all?: true;
}

const megabytes = (bytes: number) => Math.ceil(bytes / 1e6);
const totalOf = (entries: CacheEntry[]) =>
  `${megabytes(entries.reduce((sum, { bytes }) => sum + bytes, 0))} MB`;
const isUnused = ({ users }: CacheEntry) => users.length === 0;

/** The folder that a user knows the project by, given its build folder. */
const projectOf = (folder: string) => printable(folder.replace(/\/node_modules\/.*/s, ""));

function table(entries: CacheEntry[]): string {
  const [header, ...lines] = textTable({
    columns: ["Kind", "Name", "MB"],
    rows: entries.map(({ kind, name, bytes }) => [kind, name, megabytes(bytes)]),
  });
  // Added apart, since the table would cut a long path short.
  const users = entries.map((entry) => entry.users.map(projectOf).join(", ") || "no project");
  return [`${header}  Used by`, ...lines.map((line, index) => `${line}  ${users[index]}`)].join("\n");
}

function list(): void {
  const entries = listCache();
  if (entries.length === 0) return printResult(`The cache at ${cachePath()} holds no libtorch and no addon.`);
  const unused = entries.filter(isUnused);
  const hint = unused.length > 0 ? ` \`torch-distributor cache --prune\` frees ${totalOf(unused)}.` : "";
  printResult(`${table(entries)}\n\nThat is ${totalOf(entries)}, in ${cachePath()}.${hint}`);
}

async function prune({ all }: Flags): Promise<void> {
  const entries = listCache().filter((entry) => all || isUnused(entry));
  for (const entry of entries) await removeFromCache(entry);
  forgetDeletedProjects();
  if (entries.length === 0) return printResult(`There is nothing to remove from ${cachePath()}.`);
  const needsSetup = entries.some((entry) => entry.kind === "libtorch" && !isUnused(entry));
  const hint = needsSetup
    ? " Run `npx torch-distributor setup` in each project that used a libtorch above."
    : "";
  printResult(`${table(entries)}\n\nRemoved ${totalOf(entries)} from ${cachePath()}.${hint}`);
}

export default function cacheCommand(): Command {
  return new Command()
    .description(
      "List the libtorch versions and addons in the per-user cache, with the projects that use each.",
    )
    .option("--prune", "remove those that no project uses")
    .option("--all", "with --prune, also remove those that are in use")
    .action((flags: Flags) => {
      if (flags.all && !flags.prune) throw new InvalidArgumentError("--all needs --prune.");
      return flags.prune ? prune(flags) : list();
    });
}
