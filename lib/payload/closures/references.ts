import { isBuiltin } from "node:module";
import { types } from "node:util";
import { ownRequire } from "../../support/system/package.js";
import type { Interop, ModuleAddress } from "../format.js";
import { importableModules } from "../identity.js";
import { isInstalled, isOurs, OWN_ROOT, ownPath } from "../project.js";
import { addressOfFile } from "./module-table.js";

/** Where another process finds the same thing: in a module, or else on the global object. */
export interface ExportPath {
  module?: ModuleAddress;
  interop?: Interop;
  path: string[];
  /** The path goes through an ordinary object, so the user may have assigned the value, and a fresh import would lack it. */
  isAssignable?: boolean;
}

/** Far enough for `torch.nn.functional.relu` and `Object.prototype.hasOwnProperty`. */
const SEARCH_DEPTH = 3;
/** An export with more keys than this is data, and no place to look for functions. */
const MAX_KEYS_SEARCHED = 5000;

// Node's globals are not enumerable, but for these. The user's `var` in the REPL is.
const ENUMERABLE_GLOBALS = new Set(
  `global clearImmediate setImmediate clearInterval clearTimeout setInterval setTimeout queueMicrotask structuredClone
   atob btoa performance fetch crypto navigator localStorage sessionStorage`.split(/\s+/),
);

/** Whether a fresh process has this global too. The REPL and `node -e` add Node's modules as globals. */
export function isStandardGlobal(name: string, global: object = globalThis): boolean {
  if (ENUMERABLE_GLOBALS.has(name) || name === "process" || name === "console") return true;
  return !isBuiltin(name) && !Object.prototype.propertyIsEnumerable.call(global, name);
}

export function isNamespace(value: object): boolean {
  return (
    types.isModuleNamespaceObject(value) ||
    Object.getOwnPropertyDescriptor(value, Symbol.toStringTag)?.value === "Module"
  );
}

/**
 * Knows functions, classes and modules by identity, for when one is met under another name than its import's.
 * Others' exported data is left out: passed as an argument, it must arrive as it is now.
 */
export class ReferenceIndex {
  readonly #known = new Map<unknown, ExportPath>();
  readonly #searched = new Map<object, number>();

  constructor() {
    this.#addGlobals();
    this.#addBuiltinModules();
    for (const [exports, where] of importableModules) this.add(exports, { ...where, path: [] });
    for (const [file, module] of Object.entries(ownRequire.cache)) {
      if (module?.loaded && (isInstalled(file) || ownPath(file)))
        this.#addModule(module.exports, addressOfFile(file, "require"));
    }
  }

  find(value: object): ExportPath | undefined {
    return this.#known.get(value);
  }

  add(value: unknown, where: ExportPath, depth = SEARCH_DEPTH): void {
    if (Object(value) !== value || ArrayBuffer.isView(value) || Array.isArray(value)) return;
    const holder = value as object;
    if (types.isProxy(holder) && where.interop !== "vite") {
      // Its traps might do anything, and it cannot go by value.
      return this.#note(holder, where);
    }
    const isModule = isNamespace(holder);
    if (typeof value === "function" || isModule || (where.module && isOurs(where.module)))
      this.#note(value, where);
    if (depth <= (this.#searched.get(holder) ?? 0)) return;
    this.#searched.set(holder, depth);

    const keys = Object.getOwnPropertyNames(holder);
    // A compiled module's getters only read its variables. Any other getter might do anything.
    const trustGetters = isModule || Object.hasOwn(holder, "__esModule");
    const isAssignable = where.isAssignable === true || !trustGetters;
    for (const key of keys.length > MAX_KEYS_SEARCHED ? [] : keys) {
      if (key !== "constructor")
        this.add(
          peek(holder, key, trustGetters),
          { ...where, path: [...where.path, key], isAssignable },
          depth - 1,
        );
    }
  }

  #note(value: unknown, where: ExportPath): void {
    const known = this.#known.get(value);
    if (!known || (known.isAssignable && !where.isAssignable)) this.#known.set(value, where);
  }

  #addModule(exports: unknown, module: ModuleAddress): void {
    if (Object(exports) === exports) this.#note(exports, { module, path: [] });
    this.add(exports, { module, path: [] }, SEARCH_DEPTH - 1);
  }

  #addGlobals(): void {
    this.#note(globalThis, { path: [] });
    this.#note(process.env, { path: ["process", "env"] });
    for (const name of Object.getOwnPropertyNames(globalThis)) {
      if (name === "global" || name === "globalThis" || !isStandardGlobal(name)) continue;
      // Most getters here would load a part of Node that the program has not used.
      const value = peek(globalThis, name, /^(?:process|Buffer|performance)$/.test(name));
      if (Object(value) !== value) continue;
      this.#note(value, { path: [name] });
      this.add(value, { path: [name] }, name === "process" ? 1 : SEARCH_DEPTH - 1);
    }
  }

  #addBuiltinModules(): void {
    for (const entry of (process as { moduleLoadList?: string[] }).moduleLoadList ?? []) {
      const specifier = entry.replace("NativeModule ", "node:");
      // The properties of node:module lead to every CommonJS module, the user's too.
      if (!isBuiltin(specifier) || specifier.startsWith("node:_") || specifier === "node:module") continue;
      this.#addModule(ownRequire(specifier), { specifier, from: OWN_ROOT, loader: "require" });
    }
  }
}

/** Reading a variable that is not yet initialised throws. */
export function peek(holder: object, key: string | symbol, trustGetters = true): unknown {
  try {
    return trustGetters ? Reflect.get(holder, key) : Object.getOwnPropertyDescriptor(holder, key)?.value;
  } catch {
    return undefined;
  }
}
