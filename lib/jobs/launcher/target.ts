import { realpathSync, statSync } from "node:fs";
import { extname, relative, resolve } from "node:path";
import { requireUnpacked } from "../../support/system/asar.js";
import { requireFreeDescriptor } from "../../support/system/descriptors.js";
import { requireNode } from "../../support/system/runtime.js";
import { findProjectRoot, pack, type Packed } from "../../payload/index.js";
import type { Invocation } from "../../protocol/rank.js";
import { invalidArgument } from "../../support/validation/arguments.js";
import { checkString } from "../../support/validation/checks.js";
import { readOptions, required } from "../../support/validation/options.js";
import { checkPath } from "../../support/validation/path.js";
import { isObject } from "../../support/validation/records.js";

/** A function named by its module and export, for bundled apps and others whose closures cannot be read. */
export interface ModuleExport {
  module: string | URL;
  /** The default is the default export. */
  export?: string;
}

export type FileArgument = string | number | bigint;

/** What a job runs, checked, and with any callable serialized. */
export type Target =
  /** `modules` are the user's own files that the call imports. */
  | { kind: "call"; name: string; payload: Packed; projectRoot: string; modules: string[] }
  | { kind: "node" | "python" | "python-module" | "program"; path: string; args: string[] };

const NODE_EXTENSIONS = [".js", ".mjs", ".cjs", ".ts", ".mts"];

export const isNodeFile = (path: string): boolean => NODE_EXTENSIONS.includes(extname(path));

export function findFile(file: string | URL, cwd: string): string {
  const path = requireUnpacked(resolve(cwd, checkPath("the file to run", file)));
  if (statSync(path, { throwIfNoEntry: false })?.isFile()) return path;
  throw Object.assign(new Error(`There is no file to run at ${path}.`), { code: "ENOENT", path });
}

function fileArgument(value: unknown, index: number): string {
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  if (typeof value === "string" && !value.includes("\0")) return value;
  throw invalidArgument(
    `a file's argument ${index + 1}`,
    "a string without NUL, a number or a bigint",
    value,
  );
}

function fileTarget(file: string | URL, args: unknown[], cwd: string): Target {
  const path = findFile(file, cwd);
  if (!isNodeFile(path) && extname(path) !== ".py") {
    throw invalidArgument("the file's extension", `one of ${NODE_EXTENSIONS.join(", ")}, .py`, extname(path));
  }
  return { kind: isNodeFile(path) ? "node" : "python", path, args: Array.from(args, fileArgument) };
}

function callTarget(call: Invocation, module?: string): Target {
  const projectRoot = findProjectRoot();
  const payload = pack(call, { projectRoot });
  const modules = module ? [module, ...payload.localFiles] : payload.localFiles;
  const name = "callable" in call ? call.callable.name : `${call.modulePath} ${call.exportName}`;
  return { kind: "call", name, payload, projectRoot, modules };
}

function exportTarget(target: ModuleExport, args: unknown[], cwd: string): Target {
  const checks = { module: required(checkPath), export: checkString };
  const { module, export: exportName = "default" } = readOptions(
    "a { module, export } target",
    target,
    checks,
  );
  const path = realpathSync(findFile(module, cwd));
  return callTarget({ modulePath: relative(findProjectRoot(), path), exportName, args }, path);
}

/** Checks what the user passed to `run()`. A callable and its arguments are captured as they are now. */
export function resolveTarget(target: unknown, args: unknown[], cwd: string): Target {
  requireNode();
  requireFreeDescriptor();
  if (typeof target === "function") return callTarget({ callable: target as () => unknown, args });
  if (typeof target === "string" || target instanceof URL) return fileTarget(target, args, cwd);
  if (isObject(target) && "module" in target) {
    return exportTarget(target as object as ModuleExport, args, cwd);
  }
  throw invalidArgument("what to run", "a function, a file's path or { module, export }", target);
}
