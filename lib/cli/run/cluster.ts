/** `--cluster` and the flags that go with it. */
import { readFileSync } from "node:fs";
import { readOptions } from "../../support/validation/options.js";
import { isObject } from "../../support/validation/records.js";
import { checkCluster, type ClusterKind, type ClusterOptions, KINDS } from "../../jobs/clusters/kinds.js";
import { isLaterTask } from "../../jobs/clusters/slurm/allocation.js";
import { decodeText, withPlainLineBreaks } from "../../support/system/text.js";
import { warn } from "../../support/validation/warnings.js";
import { note } from "../note.js";
import { refuse } from "../values.js";
import type { RunFlags } from "./flags.js";

type ClusterFlags = Partial<Omit<RunFlags, "nnodes">>;

type Settings = Record<string, unknown>;

/** The engine decides where the ranks run and how they meet. */
const NOT_ON_A_CLUSTER = {
  nodeRank: "--node-rank",
  masterAddr: "--master-addr",
  rdzvEndpoint: "--rdzv-endpoint",
  localAddr: "--local-addr",
  standalone: "--standalone",
  virtualLocalRank: "--virtual-local-rank",
} as const;

async function readConfig(path: string): Promise<Settings> {
  const { parse } = await import("yaml");
  let settings: unknown;
  try {
    // Bytes of another encoding do no harm in a comment, so only the options are held to UTF-8.
    settings = parse(withPlainLineBreaks(decodeText(readFileSync(path), path, { fatal: false })));
    if (JSON.stringify(settings).includes("\uFFFD"))
      throw new Error("It is not UTF-8 text. Save it as UTF-8.");
  } catch (error) {
    refuse(`--cluster-config ${path} cannot be read: ${(error as Error).message}`);
  }
  if (settings === null)
    warn(`--cluster-config ${path} holds no option, so the cluster's defaults are used.`);
  settings ??= {};
  if (isObject(settings)) return settings;
  return refuse(`--cluster-config ${path} must hold the cluster's options by name, in YAML or JSON.`);
}

/**
 * `args` is one flag, which may have commas of its own, as in `--nodelist=h1,h2`, or several with commas between.
 * A comma after a flag without `=` comes before that flag's value, as in `--conf,a=b`.
 */
function splitArguments(text: string): string[] {
  const words: string[] = [];
  for (const part of text.split(",")) {
    if (/^--[^=]+=/.test(words.at(-1) ?? "") && !part.startsWith("-")) words.push(`${words.pop()},${part}`);
    else words.push(part);
  }
  return words;
}

/** The first reading that the option takes: the text itself, JSON, or a list with commas. */
function readValue(kind: ClusterKind, name: string, text: string): unknown {
  const readings = [
    () => text,
    (): unknown => JSON.parse(text),
    () => (name === "args" ? splitArguments(text) : text.split(",")),
  ];
  for (const read of readings) {
    try {
      readOptions(kind, { [name]: read() }, { [name]: KINDS[kind].checks[name]! });
      return read();
    } catch {
      // If none fits, the check of the whole cluster says what is wrong.
    }
  }
  return text;
}

/**
 * Each option replaces the file's, and a list that is given again grows. In `conf.spark.ui.port=1`, all that follows the
 * first dot is a key of the option `conf`.
 */
function withOptions(kind: ClusterKind, fromFile: Settings, options: string[]): Settings {
  const given: Settings = {};
  for (const option of options) {
    const [, name, key, text] = /^([^.=]+)(?:\.([^=]+))?=(.*)$/s.exec(option) ?? [];
    if (!name) return refuse(`--cluster-option takes NAME=VALUE, but got "${option}".`);
    const earlier = given[name];
    const value = key
      ? { ...((earlier ?? fromFile[name]) as Settings), [key]: text }
      : readValue(kind, name, text!);
    given[name] = Array.isArray(earlier) && Array.isArray(value) ? earlier.concat(value) : value;
  }
  return { ...fromFile, ...given };
}

/** Under `srun torch-distributor run --cluster slurm`, the first task starts all the ranks, and the others have no work. */
export function isSpareDriver({ cluster }: ClusterFlags): boolean {
  if ((cluster !== "slurm" && cluster !== "mpi") || !isLaterTask()) return false;
  note(
    `task ${process.env.SLURM_PROCID} of srun leaves the job to task 0. With --cluster, this command needs no srun.`,
  );
  return true;
}

export async function readCluster(flags: ClusterFlags): Promise<ClusterOptions | undefined> {
  const { cluster: kind, clusterConfig, clusterOption = [] } = flags;
  if (!kind) {
    if (clusterConfig || clusterOption.length > 0) refuse("The cluster's options need --cluster KIND.");
    return undefined;
  }
  for (const [name, spelling] of Object.entries(NOT_ON_A_CLUSTER))
    if (flags[name as keyof ClusterFlags]) refuse(`${spelling} cannot be used with --cluster.`);

  const settings = withOptions(kind, clusterConfig ? await readConfig(clusterConfig) : {}, clusterOption);
  const cluster = { ...settings, kind };
  try {
    return checkCluster(cluster);
  } catch (error) {
    return refuse((error as Error).message);
  }
}
