import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { requirePipes } from "../../../support/system/descriptors.js";
import type { Writable } from "node:stream";
import { checkProgram } from "../submitted/submission.js";
import type { KubernetesOptions } from "./options.js";

export interface RunOptions {
  signal: AbortSignal;
  input?: string;
  /** A pipe for kubectl to inherit, so that its reader sees no end of input until kubectl too has exited. */
  keepOpen?: Writable;
}

/** kubectl, with the flags that choose a cluster and a namespace. Using it spares us the many ways to authenticate. */
export class Kubectl {
  readonly command: string[];

  /** Pins the current context and namespace, since the user may switch to others while the job runs. */
  static async open(options: KubernetesOptions, signal: AbortSignal): Promise<Kubectl> {
    const { program = "kubectl", kubeconfig, context, namespace } = options;
    checkProgram(program);
    const given = new Kubectl([program]).with({ kubeconfig, context, namespace });
    const view = ["config", "view", "--minify", '--output=jsonpath={.current-context}{"\\n"}{..namespace}'];
    // This fails inside a pod, which has no context. A broken kubeconfig is reported by the next command.
    const [current, itsNamespace] = (await given.run(view, { signal }).catch(() => "")).split("\n");
    if (!current) return given;
    return new Kubectl([program]).with({
      kubeconfig,
      context: current,
      namespace: namespace ?? (itsNamespace || "default"),
    });
  }

  private constructor(command: string[]) {
    this.command = command;
  }

  private with(flags: Record<string, string | undefined>): Kubectl {
    const words = Object.entries(flags).flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
    return new Kubectl([...this.command, ...words]);
  }

  /** Resolves to what the command printed, or rejects with its stderr. */
  async run(args: string[], { signal, input, keepOpen }: RunOptions): Promise<string> {
    signal.throwIfAborted();
    const [program, ...flags] = this.command;
    const child = spawn(program!, [...flags, ...args], {
      stdio: ["pipe", "pipe", "pipe", keepOpen ?? "ignore"],
      signal,
    });
    requirePipes(child);
    child.stdin!.on("error", () => {}).end(input);
    const [stdout, stderr] = await Promise.all([
      text(child.stdout!),
      text(child.stderr!),
      once(child, "exit"),
    ]);
    if (child.exitCode === 0) return stdout;
    // Drops kubectl's log lines ("E0102 ..."), which repeat the error once for each retry.
    const lines = stderr.split("\n").filter((line) => line.trim() && !/^[EWI]\d{4} /.test(line));
    throw new Error(
      lines.join("\n  ") || `kubectl ended with ${child.signalCode ?? `code ${child.exitCode}`}.`,
    );
  }
}
