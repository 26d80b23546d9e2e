import type { Interop } from "../format.js";

type Exports = Record<PropertyKey, unknown>;

/** Gives a module the shape in which the function's compiled text expects it. */
export function applyInterop(loaded: unknown, interop: Interop | undefined): unknown {
  const exports = loaded as Exports | undefined;
  if (interop === undefined) return exports;
  if (interop === "vite") return asViteImports(exports!);
  if (interop === "default-if-commonjs" && exports?.__esModule) return exports;
  return new Proxy(Object(exports) as Exports, {
    get: (target, key) => (key === "default" ? exports : target[key]),
  });
}

/** Vite offers each property of a CommonJS or JSON module as a named export. */
function asViteImports(namespace: Exports): Exports {
  if (!("default" in namespace)) return namespace;
  const inner = Object(namespace.default) as Exports;
  const defaultExport = inner.__esModule && "default" in inner ? inner.default : namespace.default;
  return new Proxy(
    { ...namespace },
    { get: (_, key) => (key === "default" ? defaultExport : key in namespace ? namespace[key] : inner[key]) },
  );
}
