/** The terminal that this process writes to, if it has one. All of its jobs share it. */
import { fstatSync } from "node:fs";
import type { StreamName, TerminalSize } from "../../protocol/messages.js";
import type { Screen } from "./screen.js";

const STREAMS = ["stdout", "stderr"] as const;
const screens = new Map<number, Promise<Screen>>();
const resizeListeners = new Set<(size: TerminalSize) => void>();

const deviceOf = (stream: StreamName) => fstatSync(stream === "stdout" ? 1 : 2).rdev;

function sizeOf(stream: StreamName): TerminalSize {
  const { rows = 0, columns = 0 } = process[stream] as Partial<TerminalSize>;
  return { rows, columns };
}

export const terminalSize = (stream: StreamName): TerminalSize | undefined =>
  process[stream].isTTY ? sizeOf(stream) : undefined;

export const hasOneTerminal = (): boolean =>
  STREAMS.every((stream) => process[stream].isTTY) && deviceOf("stdout") === deviceOf("stderr");

/** Loaded at its first use, since measuring text takes Unicode's tables. */
export function screenOf(stream: StreamName): Promise<Screen> {
  const device = deviceOf(stream);
  if (!screens.has(device))
    screens.set(
      device,
      import("./screen.js").then(({ Screen }) => new Screen(() => sizeOf(stream))),
    );
  return screens.get(device)!;
}

function tellOfResize(this: TerminalSize): void {
  for (const listener of resizeListeners) listener({ rows: this.rows, columns: this.columns });
}

/** One listener on the stream serves all jobs, as Node warns of more than ten. */
export function onResize(listener: (size: TerminalSize) => void): Disposable {
  const stream = process.stdout.isTTY ? process.stdout : process.stderr;
  if (resizeListeners.size === 0) stream.on("resize", tellOfResize);
  resizeListeners.add(listener);
  return {
    [Symbol.dispose]() {
      resizeListeners.delete(listener);
      if (resizeListeners.size === 0) stream.off("resize", tellOfResize);
    },
  };
}
