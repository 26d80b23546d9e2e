import { Untransferable } from "../codecs.js";
import { adviceFor, checkNotExotic, nameOfInstance } from "./advice.js";
import { encodeError, encodeOpaque, isError, isShapedPrototype, shapeOf } from "./objects.js";
import type { Encoder, GraphWriter } from "./writer.js";

/** Encodes as structured cloning does, but refuses an instance where that would silently drop its class. */
export function dataOnly(writer: GraphWriter): Encoder {
  return {
    encode(value) {
      if (typeof value === "function") throw new Untransferable("a function", "Only data can be sent here.");
      checkNotExotic(value);
      const opaque = encodeOpaque(value, writer);
      if (opaque) return opaque;
      if (isError(value)) return encodeError(value, writer);

      const prototype = Object.getPrototypeOf(value) as object | null;
      if (prototype !== null && !isShapedPrototype(prototype)) {
        const advice =
          adviceFor(value) ??
          "Only data can be sent here: copy its fields into a plain object, or send a module's stateDict().";
        throw new Untransferable(nameOfInstance(value), advice);
      }
      const { node, keys } = shapeOf(value, writer);
      if (prototype === null) node.prototype = null;
      if (keys.length === 0) return node;
      node.properties = keys
        .filter((key) => Object.prototype.propertyIsEnumerable.call(value, key))
        .map((key) => [writer.ref(key, key), writer.ref(Reflect.get(value, key), key)]);
      return node;
    },
  };
}
