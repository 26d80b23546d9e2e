import { types } from "node:util";
import { Untransferable } from "../codecs.js";
import { classNameOf, prototypeChain } from "./objects.js";

export const CREATE_INSIDE = "Create it inside the callable, and send only the data that it is made from.";
const OPEN_INSIDE = "Open it inside the callable, and send only its path or address.";

const ADVICE_BY_CLASS = new Map([
  ["Promise", "Await it first, and send its value."],
  ["WeakMap", "Use a Map, or create it inside the callable."],
  ["WeakSet", "Use a Set, or create it inside the callable."],
  ["WeakRef", "Send what deref() gives."],
  ["Socket", OPEN_INSIDE],
  ["Server", OPEN_INSIDE],
  ["ReadStream", OPEN_INSIDE],
  ["WriteStream", OPEN_INSIDE],
  ["FileHandle", OPEN_INSIDE],
  ["AbortSignal", 'Pass it as the "signal" option, which stops the ranks.'],
  ["ProcessGroup", "Call initProcessGroup() inside the callable: each rank has a group of its own."],
  ["Store", "Create the store inside the callable, and send only its address or path."],
  ["DistributedDataParallel", "Send its .module, and wrap that inside the callable."],
]);

export function nameOfInstance(value: object): string {
  const name = prototypeChain(value).map(classNameOf).find(Boolean) ?? "Object";
  return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

/** What to do instead of sending an instance of a class that Node or we define. */
export function adviceFor(value: object): string | undefined {
  return prototypeChain(value)
    .map((prototype) => ADVICE_BY_CLASS.get(classNameOf(prototype)))
    .find(Boolean);
}

/** Refuses the objects whose nature no prototype shows. */
export function checkNotExotic(value: object): void {
  if (types.isProxy(value))
    throw new Untransferable("a Proxy", "Send its target, and wrap that inside the callable.");
  if (types.isExternal(value)) throw new Untransferable("a native handle", CREATE_INSIDE);
  if (types.isGeneratorObject(value) || types.isMapIterator(value) || types.isSetIterator(value)) {
    throw new Untransferable(
      "a running iterator",
      "Send the function that makes it, or its items in an array.",
    );
  }
}
