import { createRequire } from "node:module";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { runInThisContext } from "node:vm";
import type { AmbientNode, CodeNode, FunctionNode, Graph, ModuleAddress } from "../format.js";
import { noteReceivedClass, rebuiltFiles, sentClass } from "../identity.js";
import { mapPaths } from "../project.js";
import { checkExports, importModule, loadAs, loadModule, requireModule } from "./modules.js";
import type { CodeBuilder, GraphReader } from "./reader.js";
import { useTsconfig } from "./typescript.js";

type Callable = (...args: unknown[]) => unknown;
type Factory = (...early: unknown[]) => [Callable, (captured: unknown[]) => void];

export class CodeDecoder implements CodeBuilder {
  readonly #projectRoot: string;
  readonly #modules = new Map<CodeNode, unknown>();

  constructor(projectRoot: string) {
    this.#projectRoot = projectRoot;
  }

  async loadModules(graph: Graph): Promise<void> {
    const { compiler, tsconfig } = graph.loading ?? {};
    if (compiler) loadAs(compiler);
    if (tsconfig) useTsconfig(resolve(this.#projectRoot, tsconfig));
    for (const node of graph.nodes) {
      if (node.kind !== "module") continue;
      const address = this.#locate(node.address);
      const { exports } = await loadModule(address, node.interop);
      checkExports(address, exports, node.names);
      this.#modules.set(node, exports);
    }
  }

  build(node: CodeNode, reader: GraphReader): unknown {
    switch (node.kind) {
      case "global":
        return globalThis;
      case "module":
        return this.#modules.get(node);
      case "member":
        return (reader.get(node.of) as Record<PropertyKey, unknown>)[reader.get(node.key) as PropertyKey];
      case "ambient":
        return this.#ambient(node);
      case "function":
        return (
          (node.classId === undefined ? undefined : sentClass(node.classId)) ?? this.#evaluate(node, reader)
        );
      case "bound": {
        const bound = (reader.get(node.target) as Callable).bind(
          reader.get(node.receiver),
          ...node.args.map(reader.get),
        );
        reader.later(() => reader.fill(bound, node));
        return bound;
      }
      case "returned-class": {
        const constructor = sentClass(node.classId);
        if (constructor) return constructor;
        throw new Error(
          `The payload refers to the class ${node.name}, which only the process that started the job has.`,
        );
      }
    }
  }

  #evaluate(node: FunctionNode, reader: GraphReader): Callable {
    const filename = resolve(this.#projectRoot, node.file);
    rebuiltFiles.add(filename);
    const factory = runInThisContext(node.program, { filename, lineOffset: node.lineOffset }) as Factory;
    const [callable, capture] = factory(...node.early.map(reader.get));
    if (node.classId !== undefined) noteReceivedClass(callable, node.classId);
    reader.later(() => {
      capture(node.captured.map(reader.get));
      if (node.instances) reader.fill(callable.prototype as object, node.instances);
      reader.fill(callable, node);
    });
    return callable;
  }

  #ambient(node: AmbientNode): unknown {
    const file = resolve(this.#projectRoot, node.file);
    const resolved = new Map(node.resolved.map(([specifier, address]) => [specifier, this.#locate(address)]));
    switch (node.name) {
      case "filename":
        return file;
      case "dirname":
        return dirname(file);
      case "meta": {
        const url = pathToFileURL(file).href;
        return {
          url,
          ...(node.env && { env: { ...process.env, ...node.env } }),
          filename: file,
          dirname: dirname(file),
          resolve: (specifier: string) => resolveUrl(specifier, url),
        };
      }
      case "import":
        return async (specifier: unknown, options?: ImportCallOptions) => {
          const text = String(specifier);
          return importModule(
            resolved.get(text) ?? { specifier: text, from: file, loader: "import" },
            node.interop,
            options,
          );
        };
      case "require": {
        const require = (specifier: string) =>
          requireModule(resolved.get(specifier) ?? { specifier, from: file, loader: "require" });
        return Object.assign(require, createRequire(file));
      }
    }
  }

  #locate(address: ModuleAddress): ModuleAddress {
    return mapPaths(address, (path) => resolve(this.#projectRoot, path));
  }
}

/** Node resolves for another module than the caller only by the rules of `require()`. */
function resolveUrl(specifier: string, parent: string): string {
  if (/^[./]/.test(specifier) || URL.canParse(specifier)) return new URL(specifier, parent).href;
  const found = createRequire(parent).resolve(specifier);
  return found === specifier ? `node:${found}` : pathToFileURL(found).href;
}
