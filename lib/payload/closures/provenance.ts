import { Untransferable } from "../codecs.js";
import { isNative } from "../encode/objects.js";
import { isInstalled, ownPath } from "../project.js";
import { exportsOf } from "./imports.js";
import { Inspector, type Internals } from "./inspector.js";
import { addressOfFile } from "./module-table.js";
import { isBuiltIn, peek, ReferenceIndex, type Whereabouts } from "./references.js";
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
    return (this.#session ??= new Inspector());
  }

  internalsOf(callable: Function): Internals {
    if (!this.#internals.has(callable)) this.#internals.set(callable, this.#inspector.internalsOf(callable));
    return this.#internals.get(callable)!;
  }

  authorOf(callable: Function): Author {
    const where = this.index.find(callable);
    if (isNative(callable) || (where && isBuiltIn(where))) return "runtime";
    if (where?.module && "own" in where.module) return "us";
    const scriptId = this.internalsOf(callable).location?.scriptId ?? "";
    let file = recentScripts.get(scriptId)?.file;
    if (file === undefined) {
      const facts = this.#inspector.factsOf(scriptId);
      if (!facts || facts.url.startsWith("node:")) return "runtime";
      file = fileOf(facts) ?? "";
    }
    return ownPath(file) ? "us" : isInstalled(file) ? "library" : "user";
  }

  /** The user's own modules are never searched: the one that exports a callable may be the one that starts the job. */
  whereExported(callable: Function): Whereabouts | undefined {
    const known = this.index.find(callable);
    if (known) return known;
    const author = this.authorOf(callable);
    if (author !== "us" && author !== "library") return undefined;
    const moduleScope = this.internalsOf(callable).scopes.find(({ description }) => description === "Module");
    if (!moduleScope) return undefined;
    const script = this.scriptOf(callable);
    const module = addressOfFile(script.file, "import");
    for (const [local, exported] of exportsOf(script))
      this.index.add(peek(moduleScope.object, local), { module, path: [exported] });
    return this.index.find(callable);
  }

  scriptOf(callable: Function): Script {
    const { scriptId } = this.internalsOf(callable).location!;
    const script = recentScripts.get(scriptId) ?? this.#parse(scriptId);
    recentScripts.delete(scriptId);
    recentScripts.set(scriptId, script);
    if (recentScripts.size > MAX_RECENT_SCRIPTS) recentScripts.delete(recentScripts.keys().next().value!);
    return script;
  }

  #parse(scriptId: string): Script {
    const facts = this.#inspector.factsOf(scriptId)!;
    try {
      return new Script(facts, this.#inspector);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw unreadable(`from ${facts.url}, whose text cannot be parsed (${error.message}),`);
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
