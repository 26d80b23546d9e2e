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

/** An `ExportPath` that is not yet spelled out. Each `pack()` notes thousands, and asks for a few. */
interface Place {
  root: ExportPath;
  /** The object that has it under `key`. Absent if it is `root` itself. */
  holder: Place | undefined;
  key: string;
  isAssignable: boolean;
}

const placeOf = (root: ExportPath): Place => ({
  root,
  holder: undefined,
  key: "",
  isAssignable: root.isAssignable === true,
});

const pathTo = ({ root, holder, key }: Place): string[] => (holder ? [...pathTo(holder), key] : root.path);

function isSearchable(value: unknown): value is object {
  if (typeof value === "function") return true;
  return typeof value === "object" && value !== null && !ArrayBuffer.isView(value) && !Array.isArray(value);
}

/**
 * Knows functions, classes and modules by identity, for when one is met under another name than its import's.
 * Others' exported data is left out: passed as an argument, it must arrive as it is now.
 */
export class ReferenceIndex {
  readonly #known = new Map<unknown, Place>();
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
    const place = this.#known.get(value);
    if (!place) return undefined;
    if (!place.holder) return place.root;
    return { ...place.root, path: pathTo(place), isAssignable: place.isAssignable };
  }

  add(value: unknown, where: ExportPath, depth = SEARCH_DEPTH): void {
    if (isSearchable(value))
      this.#search(value, placeOf(where), depth, !!where.module && isOurs(where.module));
  }

  #search(value: object, place: Place, depth: number, isOurModule: boolean): void {
    if (types.isProxy(value) && place.root.interop !== "vite") {
      // Its traps might do anything, and it cannot go by value.
      return this.#noteAt(value, place);
    }
    if (typeof value === "function" || isOurModule || isNamespace(value)) this.#noteAt(value, place);
    if (depth === 0 || depth <= (this.#searched.get(value) ?? 0)) return;
    this.#searched.set(value, depth);

    const keys = Object.getOwnPropertyNames(value);
    // A compiled module's getters only read its variables. Any other getter might do anything.
    const trustGetters = Object.hasOwn(value, "__esModule") || isNamespace(value);
    const isAssignable = place.isAssignable || !trustGetters;
    for (const key of keys.length > MAX_KEYS_SEARCHED ? [] : keys) {
      const member = key === "constructor" ? undefined : peek(value, key, trustGetters);
      if (isSearchable(member))
        this.#search(member, { root: place.root, holder: place, key, isAssignable }, depth - 1, isOurModule);
    }
  }

  #note(value: unknown, where: ExportPath): void {
    this.#noteAt(value, placeOf(where));
  }

  #noteAt(value: unknown, place: Place): void {
    const known = this.#known.get(value);
    if (!known || (known.isAssignable && !place.isAssignable)) this.#known.set(value, place);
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
