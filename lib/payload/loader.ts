/** How this process loads modules, so that a rank can load them in the same way. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { ownRequire } from "../support/system/package.js";
import type { Compiler } from "./format.js";
import { nearest } from "./project.js";

const nodeFlags = () => [...process.execArgv, process.env.NODE_OPTIONS].join(" ");

/** Whether this Node runs TypeScript by erasing its types, as it does from 22.18 on. */
export const stripsTypes = (): boolean =>
  (process.features as { typescript?: unknown }).typescript === "strip";

/** Whether tsx, or another loader of its kind, is registered. It changes how JavaScript and JSON are imported too. */
export function hasTypeScriptHooks(): boolean {
  return ".ts" in ownRequire.extensions || /[\s=/]tsx(?:[\s/]|$)/.test(nodeFlags());
}

/** Undefined where Node loads JavaScript alone, or where a loader that we do not know may be at work. */
export function currentCompiler(): Compiler | undefined {
  if ("__vitest_worker__" in globalThis) return "vite";
  if (hasTypeScriptHooks()) return "tsx";
  return stripsTypes() && !/--(?:import|(?:experimental-)?loader)\b/.test(nodeFlags()) ? "strip" : undefined;
}

/** The tsconfig.json that tsx reads when it starts in `cwd`. */
export function tsconfigFor(cwd = process.cwd()): string | undefined {
  const named = process.env.TSX_TSCONFIG_PATH && resolve(cwd, process.env.TSX_TSCONFIG_PATH);
  return named && existsSync(named) ? named : nearest("tsconfig.json", cwd);
}

/** This process's `--conditions`, which choose among the `exports` and `imports` of a package.json. */
export function conditionFlags(): string[] {
  return process.execArgv.flatMap((flag, index, all) => {
    if (flag === "--conditions" || flag === "-C") return `--conditions=${all[index + 1]}`;
    return flag.startsWith("--conditions=") ? flag : [];
  });
}

/** tsx's CommonJS hook takes its tsconfig.json from the environment alone, and reads it as it is registered. */
export function withTsconfig<Result>(tsconfig: string | undefined, register: () => Result): Result {
  if (tsconfig === undefined) return register();
  const before = process.env.TSX_TSCONFIG_PATH;
  process.env.TSX_TSCONFIG_PATH = tsconfig;
  try {
    return register();
  } finally {
    if (before === undefined) delete process.env.TSX_TSCONFIG_PATH;
    else process.env.TSX_TSCONFIG_PATH = before;
  }
}
