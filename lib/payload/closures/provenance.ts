import { pathToFileURL } from "node:url";
import { Untransferable } from "../codecs.js";
import { isNative } from "../encode/objects.js";
import { isInstalled, isOurs, ownPath } from "../project.js";
import { exportsOf } from "./imports.js";
import { Inspector, type Internals } from "./inspector.js";
import { addressOfFile } from "./module-table.js";
import { peek, ReferenceIndex, type ExportPath } from "./references.js";
import { fileOf, Script } from "./script.js";

/** Whose code a function is. Addons count as the runtime's. */
export type Author = "runtime" | "us" | "library" | "user";

/** A script never changes, and a sweep packs functions of the same one again and again. */
const recentScripts = new Map<string, Script>();
const MAX_RECENT_SCRIPTS = 32;

/** Finds out where functions come from, asking the inspector only for what is not known by identity. */
export class Provenance implements Disposable {
  readonly index = new ReferenceIndex();
  readonly #internals = new Map<Function, Internals>();
  #session: Inspector | undefined;

  get #inspector(): Inspector {
    try {
      return (this.#session ??= new Inspector());
    } catch (error) {
      throw unreadable(`without Node's inspector (${(error as Error).message})`);
    }
  }

  internalsOf(callable: Function): Internals {
    if (!this.#internals.has(callable)) this.#internals.set(callable, this.#inspector.internalsOf(callable));
    return this.#internals.get(callable)!;
  }

  authorOf(callable: Function): Author {
    const where = this.index.find(callable);
    if (where?.module && isOurs(where.module) && !where.isAssignable) return "us";
    const file = this.#fileOf(callable);
    return file === undefined ? "runtime" : ownPath(file) ? "us" : isInstalled(file) ? "library" : "user";
  }

  /** A function of the user's that is in some module's object was put there, and a fresh module will not have it. */
  find(value: object): ExportPath | undefined {
    const where = this.index.find(value);
    if (!where?.isAssignable || typeof value !== "function" || this.authorOf(value) !== "user") return where;
    return where.module && "file" in where.module && where.module.file === this.#fileOf(value)
      ? where
      : undefined;
  }

  /** The user's own modules are never searched: the one that exports a callable may be the one that starts the job. */
  whereExported(callable: Function): ExportPath | undefined {
    const known = this.find(callable);
    if (known) return known;
    const author = this.authorOf(callable);
    if (author !== "us" && author !== "library") return undefined;
    const moduleScope = this.internalsOf(callable).scopes.find(({ description }) => description === "Module");
    if (!moduleScope) return undefined;
    const script = this.scriptOf(callable);
    const module = addressOfFile(script.file, "import");
    for (const [local, exported] of exportsOf(script))
      this.index.add(peek(moduleScope.object, local), { module, path: [exported] });
    return this.find(callable);
  }

  scriptOf(callable: Function): Script {
    return this.#scriptWithId(this.internalsOf(callable).location!.scriptId);
  }

  /** The latest script that was run for a file, if any was. */
  scriptAt(file: string): Script | undefined {
    const url = pathToFileURL(file).href;
    const info = [...this.#inspector.scripts.values()].findLast(
      (each) => each.url === url || each.url === file,
    );
    return info && this.#scriptWithId(info.scriptId);
  }

  #scriptWithId(scriptId: string): Script {
    const script = recentScripts.get(scriptId) ?? this.#parse(scriptId);
    recentScripts.delete(scriptId);
    recentScripts.set(scriptId, script);
    if (recentScripts.size > MAX_RECENT_SCRIPTS) recentScripts.delete(recentScripts.keys().next().value!);
    return script;
  }

  /** Undefined for the runtime's own code. */
  #fileOf(callable: Function): string | undefined {
    const scriptId = isNative(callable) ? undefined : this.internalsOf(callable).location?.scriptId;
    if (scriptId === undefined) return undefined;
    if (recentScripts.has(scriptId)) return recentScripts.get(scriptId)!.file;
    const info = this.#inspector.scriptInfo(scriptId);
    return !info || info.url.startsWith("node:") ? undefined : (fileOf(info) ?? "");
  }

  #parse(scriptId: string): Script {
    const info = this.#inspector.scriptInfo(scriptId)!;
    try {
      return new Script(info, this.#inspector);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw unreadable(`from ${info.url}, whose text cannot be parsed (${error.message}),`);
    }
  }

  [Symbol.dispose](): void {
    this.#session?.[Symbol.dispose]();
  }
}

export function unreadable(why: string): Untransferable {
  return new Untransferable(
    `a function ${why}`,
    "Export it from a module, and pass { module, export } instead.",
  );
}
