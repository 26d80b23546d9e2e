import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import type { Writable } from "node:stream";
import { checkProgram } from "../submitted/submission.js";
import type { KubernetesOptions } from "./options.js";

export interface RunOptions {
  signal: AbortSignal;
  input?: string;
  /** A pipe that is to stay open for as long as the command runs. */
  holds?: Writable;
}

/** kubectl, with the flags that choose a cluster and a namespace. It knows every way to log in. */
export class Kubectl {
  readonly command: string[];

  /** Keeps to the context that is current now, though the user may switch to another while the job runs. */
  static async open(options: KubernetesOptions, signal: AbortSignal): Promise<Kubectl> {
    const { program = "kubectl", kubeconfig, context, namespace } = options;
    checkProgram(program);
    const given = new Kubectl([program]).with({ kubeconfig, context, namespace });
    const view = ["config", "view", "--minify", '--output=jsonpath={.current-context}{"\\n"}{..namespace}'];
    // Inside a pod there is no context, and any other fault is for the next command to tell.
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

  /** Resolves to what the command printed, or rejects with its complaint. */
  async run(args: string[], { signal, input, holds }: RunOptions): Promise<string> {
    signal.throwIfAborted();
    const [program, ...flags] = this.command;
    const child = spawn(program!, [...flags, ...args], {
      stdio: ["pipe", "pipe", "pipe", holds ?? "ignore"],
      signal,
    });
    child.stdin!.on("error", () => {}).end(input);
    const [stdout, stderr] = await Promise.all([
      text(child.stdout!),
      text(child.stderr!),
      once(child, "exit"),
    ]);
    if (child.exitCode === 0) return stdout;
    // Its own log repeats the complaint, once for each time that it tried.
    const lines = stderr.split("\n").filter((line) => line.trim() && !/^[EWI]\d{4} /.test(line));
    throw new Error(
      lines.join("\n  ") || `kubectl ended with ${child.signalCode ?? `code ${child.exitCode}`}.`,
    );
  }
}
