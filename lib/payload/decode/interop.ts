import { types } from "node:util";
import type { Interop } from "../format.js";

type Exports = Record<string, unknown>;

/** Gives a module the shape in which the function's compiled text expects it. */
export function applyInterop(exports: unknown, interop: Interop | undefined): unknown {
  if (interop === "default-if-commonjs" && isCompiled(exports)) return exports;
  if (interop === "default-if-commonjs" || interop === "default-always")
    return imitateNamespace([exports], exports);
  if (!types.isModuleNamespaceObject(exports) || !("default" in (exports as Exports))) return exports;

  // Vite makes each property of a CommonJS or JSON module a named export. tsx does so for TypeScript that it
  // compiles to CommonJS, but only in a static import.
  const inner = (exports as Exports).default;
  if (interop === "unwrap-compiled" && isCompiled(inner)) return imitateNamespace([inner], inner.default);
  if (interop !== "vite") return isCompiled(inner) ? imitateNamespace([inner, exports], inner) : exports;
  return imitateNamespace([inner, exports], isCompiled(inner) && "default" in inner ? inner.default : inner);
}

function isCompiled(exports: unknown): exports is Exports {
  return Boolean((exports as Exports | undefined)?.__esModule);
}

/** Where sources have the same name, the last one wins. */
function imitateNamespace(sources: unknown[], defaultExport: unknown): Exports {
  const namespace = Object.create(Object.getPrototypeOf(sources[0] ?? {}) as object | null) as Exports;
  for (const source of sources.filter((each) => Object(each) === each) as Exports[]) {
    for (const name of Object.getOwnPropertyNames(source)) {
      if (name !== "default")
        Object.defineProperty(namespace, name, {
          get: () => source[name],
          enumerable: true,
          configurable: true,
        });
    }
  }
  return Object.defineProperties(namespace, {
    default: { value: defaultExport, enumerable: true },
    [Symbol.toStringTag]: { value: "Module" },
  });
}
