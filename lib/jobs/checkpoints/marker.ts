/** The file that says which version a storage folder has. Version 1 had none, and is otherwise the same. */
import { parseJson, stringifyJson } from "../../support/records/json.js";
import { joinLocation } from "../../support/validation/path.js";
import { isRecord } from "../../support/validation/records.js";
import type { Storage } from "./storage.js";

const MARKER_FILE = ".checkpoints.json";
const VERSION = 2;

/** By checkpoint and then by metric, the values by which `checkpointConfig` keeps the best. */
export type Scores = Record<string, Record<string, number> | undefined>;

function parse(text: string): unknown {
  try {
    return parseJson(text.trim());
  } catch {
    return undefined;
  }
}

/** Anything but a number would be sorted at random, and the best checkpoint might be removed. */
function areScores(scores: unknown): scores is Scores {
  const areNumbers = (metrics: unknown) =>
    isRecord(metrics) && Object.values(metrics).every((value) => typeof value === "number");
  return isRecord(scores) && Object.values(scores).every(areNumbers);
}

/** Undefined for a folder without the file. Throws for a folder that we must not write to. */
export async function readScores(storage: Storage): Promise<Scores | undefined> {
  const text = await storage.read(MARKER_FILE);
  if (text === undefined) return undefined;
  const [marker, path] = [parse(text), joinLocation(storage.location, MARKER_FILE)];
  if (isRecord(marker) && marker.version === VERSION && areScores(marker.scores)) return marker.scores;
  if (isRecord(marker) && typeof marker.version === "number" && marker.version > VERSION)
    throw new Error(
      `${path} has version ${marker.version} of its format, and this is a reader of version ${VERSION}. ` +
        "Upgrade torch-distributor.",
    );
  throw new Error(
    `${path} is damaged. Delete it: the checkpoints stay, and only their scores are forgotten.`,
  );
}

export function writeScores(storage: Storage, scores: Scores): Promise<void> {
  return storage.write(MARKER_FILE, `${stringifyJson({ version: VERSION, scores })}\n`);
}
