import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Entry } from "../frameworks/wrapper.js";
import { conditionFlags } from "../../payload/loader.js";
import { isTypeScript } from "../../payload/project.js";
import type { HostInfo } from "../../protocol/messages.js";
import { pathOn, payloadFile } from "./files/paths.js";
import { nodeFlagsFor } from "./node-flags.js";
import type { JobPlan } from "./plan.js";

const importFlag = (host: HostInfo, file: string) =>
  `--import=${pathToFileURL(join(host.rankScripts, file)).href}`;

/** Whether a command, as a framework wrapper left it, still runs a Node entry. */
export function runsNode(argv: readonly string[], host: HostInfo): boolean {
  return argv.includes(importFlag(host, "preload.js"));
}

/** The job's target as a command for one rank of a host. */
export function entryOn(host: HostInfo, plan: JobPlan, place = { rank: 0, localRank: 0 }): Entry {
  const { target, nodePath = host.nodePath } = plan;
  const preload = importFlag(host, "preload.js");
  const nodeEntry = (path: string, args: string[]): Entry => {
    const flags = isTypeScript(path) ? [preload, importFlag(host, "typescript.js")] : [preload];
    return {
      kind: "node",
      path,
      args,
      argv: [nodePath, ...nodeFlagsFor(plan, place), ...conditionFlags(), ...flags, path, ...args],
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
        return { kind: "node", path, args, argv: [path, ...nodeFlagsFor(plan, place), preload, ...args] };
      return { kind: "program", path, args, argv: [path, ...args] };
  }
}
