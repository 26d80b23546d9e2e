import { constructorOf, prototypeChain } from "../encode/objects.js";
import { peek } from "./references.js";

/** The methods of the classes met so far. One that uses `super` or a #private name works only as part of its class. */
export class MethodIndex extends Map<unknown, { holder: object; key: string | symbol }> {
  /** Takes an instance or a class. */
  addClassesOf(value: unknown): void {
    const start: unknown = typeof value === "function" ? value.prototype : value;
    const prototypes = Object(start) === start ? [start as object, ...prototypeChain(start as object)] : [];
    const classes = prototypes.map(constructorOf).filter((constructor) => constructor !== undefined);
    for (const holder of classes.flatMap((constructor) => [constructor.prototype as object, constructor])) {
      for (const key of Reflect.ownKeys(holder)) {
        const method = peek(holder, key, false);
        if (typeof method === "function" && !this.has(method)) this.set(method, { holder, key });
      }
    }
  }
}
