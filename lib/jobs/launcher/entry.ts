import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Entry } from "../frameworks/wrapper.js";
import { conditionFlags } from "../../payload/loader.js";
import { isTypeScript } from "../../payload/project.js";
import type { HostInfo } from "../../protocol/messages.js";
import { pathOn, payloadFile } from "./files/paths.js";
import type { JobPlan } from "./plan.js";

const importFlag = (host: HostInfo, file: string) =>
  `--import=${pathToFileURL(join(host.rankScripts, file)).href}`;

const HEAP_FLAG = /^--max[-_](old[-_]space|semi[-_]space|heap)[-_]size=/;

/** The driver's own heap limits. A command line overrides NODE_OPTIONS, so not those that the job's `env` sets there. */
function heapFlags({ host }: JobPlan): string[] {
  const chosen = host.env.NODE_OPTIONS?.replaceAll("_", "-") ?? "";
  return process.execArgv.filter((flag) => {
    const name = HEAP_FLAG.exec(flag)?.[0].replaceAll("_", "-");
    return name !== undefined && !chosen.includes(name);
  });
}

/** Whether a command, as a framework wrapper left it, still runs a Node entry. */
export function runsNode(argv: readonly string[], host: HostInfo): boolean {
  return argv.includes(importFlag(host, "preload.js"));
}

/** The job's target as a command for one host. */
export function entryOn(host: HostInfo, plan: JobPlan): Entry {
  const { target, nodePath = host.nodePath } = plan;
  const preload = importFlag(host, "preload.js");
  const nodeEntry = (path: string, args: string[]): Entry => {
    const flags = isTypeScript(path) ? [preload, importFlag(host, "typescript.js")] : [preload];
    return {
      kind: "node",
      path,
      args,
      argv: [nodePath, ...heapFlags(plan), ...conditionFlags(), ...flags, path, ...args],
    };
  };
  if (target.kind === "call") {
    return nodeEntry(join(host.rankScripts, "main.js"), [
      payloadFile(host),
      pathOn(host, target.projectRoot),
    ]);
  }

  const { args } = target;
  const path = target.kind === "node" || target.kind === "python" ? pathOn(host, target.path) : target.path;
  const python = plan.pythonPath ?? (plan.host.env.PYTHON_EXEC || process.env.PYTHON_EXEC || "python3");
  switch (target.kind) {
    case "node":
      return nodeEntry(path, args);
    case "python":
      return { kind: "python", path, args, argv: [python, "-u", path, ...args] };
    case "python-module":
      return { kind: "python", path, args, argv: [python, "-u", "-m", path, ...args] };
    case "program":
      // `--no-python node train.js` is how torchrun starts Node ranks.
      if (basename(path) === "node")
        return { kind: "node", path, args, argv: [path, ...heapFlags(plan), preload, ...args] };
      return { kind: "program", path, args, argv: [path, ...args] };
  }
}
