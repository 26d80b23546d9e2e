/**
 * Notices that the command which started this process was killed. npm runs a script through `sh -c`. That shell dies of
 * the SIGTERM that npm passes on, and npm itself of most other signals, and neither tells the program.
 */
import { commandLineOf, isRunning, isShell, type ProcessEntry, readProcess } from "./process-table.js";

const POLL_MS = 200;
const PACKAGE_MANAGER = /(^|\/)(p?np[mx]|yarn)(-cli)?(\.c?js)?( |$)/;
const MAY_OUTLIVE_SHELL = /\b(nohup|setsid|disown)\b|(?<![&<>|])&(?![&>])/;

/** A process that ends before its `child` only if it is killed. */
interface Starter {
  process: ProcessEntry;
  child: ProcessEntry;
  isPackageManager: boolean;
}

/** `signalIsKnown` is false where the command died of something other than SIGTERM or SIGINT. */
type Listener = (signalIsKnown: boolean) => void;

const listeners = new Set<Listener>();
let starters: Starter[] | undefined;
let timer: NodeJS.Timeout | undefined;

/** Within our process group, since a process that left its starter's has meant to outlive it. */
function findStarters(): Starter[] {
  const found: Starter[] = [];
  for (let child = readProcess(process.pid); child;) {
    const parent = readProcess(child.parent);
    if (parent?.group !== child.group) break;
    const words = commandLineOf(parent.pid);
    const script = isShell(parent.pid) && words[1] === "-c" ? words[2] : undefined;
    if (script !== undefined && MAY_OUTLIVE_SHELL.test(script)) break;
    const isPackageManager =
      !isShell(parent.pid) && words.slice(0, 2).some((word) => PACKAGE_MANAGER.test(word));
    if (script !== undefined || isPackageManager) found.push({ process: parent, child, isPackageManager });
    child = parent;
  }
  return found;
}

function forgetStarters(): void {
  starters = [];
}

function check(): void {
  // A hang-up kills npm even under nohup. A program that handles it has chosen what to do, so it is left to that.
  const handlers = process.listeners("SIGHUP");
  if (handlers.length > 0 && !handlers.includes(forgetStarters))
    process.prependOnceListener("SIGHUP", forgetStarters);

  const killed = starters!.find(({ process, child }) => !isRunning(process) && isRunning(child));
  if (!killed) return;
  forgetStarters();
  for (const listener of listeners) listener(!killed.isPackageManager);
  process.kill(process.pid, "SIGTERM");
}

/** If that happens before the result is disposed of, calls `listener`, and sends this process the SIGTERM that it missed. */
export function onStarterKilled(listener: Listener): Disposable {
  starters ??= findStarters();
  listeners.add(listener);
  // After the poll phase, so that a SIGHUP that came with the starter's death has been seen.
  if (starters.length > 0 && !timer) {
    timer = setInterval(() => setImmediate(check), POLL_MS).unref();
    // A hang-up may come before the first interval has passed.
    setImmediate(() => timer && check());
  }
  return {
    [Symbol.dispose]() {
      listeners.delete(listener);
      if (listeners.size > 0) return;
      clearInterval(timer);
      timer = undefined;
      process.off("SIGHUP", forgetStarters);
    },
  };
}
