/** Readers for the values that only torchrun's flags have. */
import { isSignalName } from "../../support/system/signals.js";
import { MAX_PROCESSES_PER_HOST } from "../../jobs/launcher/plan.js";
import type { StreamName } from "../../protocol/messages.js";
import { integer, port, refuse, secondsToMs, withoutBrackets } from "../values.js";

const list = (text: string) => text.split(",").flatMap((item) => item.trim() || []);

export const localRanks = (text: string): number[] => list(text).map((rank) => integer(rank));

export function nodeCount(text: string): number {
  const [min, max = min, ...rest] = text.split(":").map((part) => integer(part, 1, 65536));
  if (min === max && rest.length === 0) return min!;
  return refuse("An elastic range of nodes is not supported. Give one fixed number.");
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
  isHost?: boolean;
}

/** Timers of torchrun's elastic protocol. With a fixed number of nodes there is nothing for them to time. */
const ELASTIC_TIMERS = /^(last_call|close|read|heartbeat)_timeout$|^keep_alive_(interval|max_attempt)$/;

export function rendezvousConfig(text: string): RendezvousConfig {
  const config: RendezvousConfig = {};
  // Templates for batch scripts often leave quotes in, which no shell has taken off.
  for (const pair of list(text.replaceAll(/["']/g, ""))) {
    const [key = "", value] = pair.split("=").map((part) => part.trim());
    if (!value) return refuse("Expected KEY=VALUE pairs, joined by commas.");
    if (key === "timeout" || key === "join_timeout") config.timeoutMs = secondsToMs(value);
    else if (key === "is_host") config.isHost = /^(1|t|true|y|yes)$/i.test(value);
    else if (!ELASTIC_TIMERS.test(key) && `${key}=${value}` !== "store_type=tcp") {
      refuse(`"${pair}" is not supported. Use timeout, join_timeout or is_host.`);
    }
  }
  return config;
}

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
