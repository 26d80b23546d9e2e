/** Readers for the values of any subcommand's flags. Commander puts the flag's name before what they throw. */
import { InvalidArgumentError, Option } from "commander";
import { MAX_DURATION_MS } from "../support/validation/checks.js";
import { checkPathOrEmpty } from "../support/validation/path.js";

/** Ends the command as a bad command line, from a reader or from an action. */
export function refuse(reason: string): never {
  throw new InvalidArgumentError(reason);
}

export function integer(text: string, min = 0, max = Number.MAX_SAFE_INTEGER): number {
  const value = /^\s*\+?\d+\s*$/.test(text) ? Number(text) : NaN;
  if (value >= min && value <= max) return value;
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  return refuse(`Expected an integer ${range}.`);
}

export function secondsToMs(text: string): number {
  const ms = text.trim() === "" ? NaN : Number(text) * 1000;
  return ms >= 0 ? Math.min(ms, MAX_DURATION_MS) : refuse("Expected a number of seconds.");
}

export function only<Choice extends string>(...choices: Choice[]): (text: string) => Choice {
  return (text) =>
    choices.find((choice) => choice === text) ??
    refuse(`That is not supported. Use ${choices.join(" or ")}.`);
}

/** Makes what one of the library's checks throws a bad command line. */
export function checked<Value>(check: () => Value): Value {
  try {
    return check();
  } catch (error) {
    return refuse((error as Error).message);
  }
}

export const localPath = (text: string): string => checked(() => checkPathOrEmpty("it", text));

export const port = (text: string): number => integer(text, 0, 65535);

export const withoutBrackets = (host: string): string => host.trim().replace(/^\[(.*)\]$/, "$1");

/** In bytes. As in GNU's tools, K and KiB are 1024, and KB is 1000. Undefined if the text is no size. */
export function parseSize(text: string): number | undefined {
  const [, count, prefix = "", suffix = ""] =
    /^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b?)|b)?$/i.exec(text.trim()) ?? [];
  const base = suffix.toLowerCase() === "b" ? 1000 : 1024;
  return count ? Math.floor(Number(count) * base ** " kmgt".indexOf(prefix.toLowerCase())) : undefined;
}

export const repeatable = (spelling: string, help: string) =>
  new Option(spelling, `${help}; repeatable`).argParser((text, earlier?: string[]) => [
    ...(earlier ?? []),
    text,
  ]);
