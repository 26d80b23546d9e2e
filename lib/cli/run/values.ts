/** Readers for the values that only torchrun's flags have. */
import { isSignalName } from "../../support/system/signals.js";
import { MAX_PROCESSES_PER_HOST } from "../../jobs/launcher/plan.js";
import { CHECKPOINT_CHECKS } from "../../jobs/checkpoints/retention.js";
import { type CheckpointConfig, MIN_HOST_TIMEOUT_MS, type StreamName } from "../../protocol/messages.js";
import { MAX_DURATION_MS } from "../../support/validation/checks.js";
import { readOptions } from "../../support/validation/options.js";
import { toLocation } from "../../support/validation/path.js";
import { checked, integer, port, refuse, secondsToMs, withoutBrackets } from "../values.js";

const list = (text: string) => text.split(",").flatMap((item) => item.trim() || []);

export const localRanks = (text: string): number[] => list(text).map((rank) => integer(rank));

export interface NodeRange {
  min: number;
  max: number;
}

export function nodeRange(text: string): NodeRange {
  const [min, max = min!, ...rest] = text.split(":").map((part) => integer(part, 1, 65536));
  return min! <= max && rest.length === 0 ? { min: min!, max } : refuse("Expected a number, or MIN:MAX.");
}

export function processCount(text: string): number | "auto" | "cpu" | "gpu" {
  if (text === "auto" || text === "cpu" || text === "gpu") return text;
  if (/^[a-z]/i.test(text))
    return refuse("Expected a number, auto, cpu or gpu. Other devices are not supported.");
  return integer(text, 1, MAX_PROCESSES_PER_HOST);
}

export interface Endpoint {
  host: string;
  port?: number;
}

/** An empty one means none, and commander would not keep `undefined`. */
export function endpoint(text: string): Endpoint | false {
  if (text.trim() === "") return false;
  const match = /^(\[[^\]]+\]|[^:\s]+)(?::(\d+))?$/.exec(text.trim());
  if (!match) return refuse("Expected HOST or HOST:PORT, with an IPv6 address in brackets.");
  return { host: withoutBrackets(match[1]!), port: match[2] === undefined ? undefined : port(match[2]) };
}

export interface RendezvousConfig {
  timeoutMs?: number;
  lastCallMs?: number;
  hostTimeoutMs?: number;
  isHost?: boolean;
}

const RENDEZVOUS_KEYS = ["timeout", "join_timeout", "last_call_timeout", "heartbeat_timeout"].concat([
  "keep_alive_interval",
  "keep_alive_max_attempt",
  "is_host",
]);
/** These time torchrun's requests to its store, and our nodes make none. */
const IGNORED_PAIR = /^(close|read)_timeout=|^store_type=tcp$/;
/** torchrun's. */
const KEEP_ALIVE_DEFAULTS = { interval: "5", attempts: "3" };

function pairs(text: string): [key: string, value: string][] {
  // Templates for batch scripts often leave quotes in, which no shell has taken off.
  return list(text.replaceAll(/["']/g, "")).map((pair) => {
    const [key = "", value] = pair.split("=").map((part) => part.trim());
    return value ? [key, value] : refuse("Expected KEY=VALUE pairs, joined by commas.");
  });
}

export function rendezvousConfig(text: string): RendezvousConfig {
  const given = new Map(pairs(text));
  for (const [key, value] of given)
    if (!RENDEZVOUS_KEYS.includes(key) && !IGNORED_PAIR.test(`${key}=${value}`))
      refuse(`"${key}=${value}" is not supported. Use ${RENDEZVOUS_KEYS.join(", ")}.`);
  const ms = (key: string) => (given.has(key) ? secondsToMs(given.get(key)!) : undefined);
  const [interval, attempts] = [given.get("keep_alive_interval"), given.get("keep_alive_max_attempt")];
  const keepAliveMs =
    (interval ?? attempts) &&
    secondsToMs(interval ?? KEEP_ALIVE_DEFAULTS.interval) * integer(attempts ?? KEEP_ALIVE_DEFAULTS.attempts);
  const silences = [keepAliveMs, ms("heartbeat_timeout")].filter((each) => typeof each === "number");
  return {
    timeoutMs: ms("join_timeout") ?? ms("timeout"),
    lastCallMs: ms("last_call_timeout"),
    hostTimeoutMs:
      silences.length > 0 ? Math.min(Math.max(...silences, MIN_HOST_TIMEOUT_MS), MAX_DURATION_MS) : undefined,
    isHost: given.has("is_host") ? /^(1|t|true|y|yes)$/i.test(given.get("is_host")!) : undefined,
  };
}

export function hostTimeout(text: string): number {
  const ms = secondsToMs(text);
  return ms >= MIN_HOST_TIMEOUT_MS ? ms : refuse(`Expected at least ${MIN_HOST_TIMEOUT_MS / 1000} seconds.`);
}

export function checkpointConfig(text: string): CheckpointConfig {
  const given = pairs(text).map(([key, value]) => [key, key === "numToKeep" ? integer(value, 1) : value]);
  return checked(() => readOptions("it", Object.fromEntries(given) as CheckpointConfig, CHECKPOINT_CHECKS));
}

export const storageLocation = (text: string): string => text && checked(() => toLocation("it", text));

export type StreamChoice = (localRank: number, stream: StreamName) => boolean;

/** 0 for none, 1 for stdout, 2 for stderr, 3 for both, or one of those for each local rank: `0:1,1:3`. */
export function streams(text: string): StreamChoice {
  const includes = (mask: number, stream: StreamName) => (mask & (stream === "stdout" ? 1 : 2)) !== 0;
  if (/^[0-3]$/.test(text.trim())) return (_, stream) => includes(Number(text), stream);
  if (!/^\d+:[0-3](,\d+:[0-3])*$/.test(list(text).join())) {
    return refuse(
      "Expected 0 (none), 1 (stdout), 2 (stderr), 3 (both), or LOCAL_RANK:CHOICE pairs such as 0:1,1:3.",
    );
  }
  const masks = new Map(list(text).map((pair) => pair.split(":").map(Number) as [number, number]));
  return (localRank, stream) => includes(masks.get(localRank) ?? 0, stream);
}

/** Commas separate them, and two commas stand for one. */
export function substrings(text: string): string[] {
  return (text.match(/(?:,,|[^,])+/g) ?? []).map((item) => item.replaceAll(",,", ","));
}

export function signalNames(text: string): NodeJS.Signals[] {
  return list(text).map((name) =>
    isSignalName(name) && name !== "SIGKILL" && name !== "SIGSTOP"
      ? name
      : refuse(`${name} is not a signal that can be handled.`),
  );
}
