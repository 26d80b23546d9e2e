import { EventEmitter } from "node:events";
import { Untransferable } from "../codecs.js";
import { adviceFor, CREATE_INSIDE, nameOfInstance } from "../encode/advice.js";
import { constructorOf, isNative, isShapedPrototype, prototypeChain } from "../encode/objects.js";
import { privateMemberOf } from "./classes.js";
import type { Provenance } from "./provenance.js";

/** Refuses an instance whose state is not all in its properties, which would arrive looking whole and be broken. */
export function checkInstance(value: object, provenance: Provenance): void {
  const refuse = (why: string, advice = adviceFor(value) ?? CREATE_INSIDE) => {
    throw new Untransferable(nameOfInstance(value) + why, advice);
  };
  for (const prototype of prototypeChain(value)) {
    const constructor = constructorOf(prototype);
    if (!constructor && String(Reflect.get(prototype, Symbol.toStringTag)).endsWith("Iterator")) {
      throw new Untransferable("a running iterator", "Send its items in an array.");
    }
    if (!constructor || constructor === EventEmitter || isShapedPrototype(prototype)) continue;
    const author = provenance.authorOf(constructor);
    if (author === "runtime" || (author === "us" && adviceFor(value))) refuse("");

    const member = privateMemberOf(constructor);
    const advice =
      author === "user"
        ? `Make ${member} an ordinary member, or create the instance inside the callable.`
        : CREATE_INSIDE;
    if (member) refuse(`, which has the private member ${member},`, advice);
    if (
      author === "library" &&
      !(value instanceof EventEmitter) &&
      Object.getOwnPropertySymbols(value).some(isUnique)
    ) {
      refuse(", which keeps state under its package's own symbols,", CREATE_INSIDE);
    }
  }
}

export function canRebuildError(error: Error, provenance: Provenance): boolean {
  return prototypeChain(error)
    .map(constructorOf)
    .every(
      (constructor) =>
        !constructor ||
        isNative(constructor) ||
        (provenance.authorOf(constructor) !== "runtime" && !privateMemberOf(constructor)),
    );
}

function isUnique(symbol: symbol): boolean {
  return Symbol.keyFor(symbol) === undefined && !symbol.description?.startsWith("Symbol.");
}
