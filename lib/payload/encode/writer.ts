import { serialize } from "node:v8";
import { Untransferable } from "../codecs.js";
import {
  FORMAT_VERSION,
  type Graph,
  type GraphNode,
  HEADER_BYTES,
  type Link,
  MAGIC,
  MAX_OBJECTS,
  type Slot,
} from "../format.js";
import { BufferTable } from "./buffers.js";
import { refusal, type Step, type Trail } from "./trail.js";

/** Decides what each value becomes. It links to the values inside, and never recurses. */
export interface Encoder {
  encode(value: object): GraphNode;
  finish?(): void;
}

interface Pending extends Trail, Link {
  value: object;
}

/** Walks values breadth first, so that an error names a short chain to the culprit. */
export class GraphWriter {
  readonly buffers = new BufferTable();
  /** The way to the value that is being encoded. */
  trail: Trail | undefined;
  readonly #roots: Graph["roots"] = [];
  readonly #nodes: (GraphNode | undefined)[] = [];
  readonly #links = new Map<unknown, Link>();
  // Functions go first: their modules' imports tell which classes in the data can go by reference.
  readonly #functions: Pending[] = [];
  readonly #objects: Pending[] = [];

  write(roots: Record<string, unknown>, encoder: Encoder): void {
    try {
      for (const [label, value] of Object.entries(roots))
        this.#roots.push([label, this.link(value, { label })]);
      while (this.#functions.length + this.#objects.length > 0) {
        for (const pending of this.#takeBatch()) {
          this.trail = pending;
          this.#nodes[pending.node] = encoder.encode(pending.value);
        }
      }
      encoder.finish?.();
    } catch (error) {
      throw error instanceof Untransferable ? refusal(error, this.trail) : error;
    }
  }

  link(value: unknown, step: Step): Slot {
    const type = typeof value;
    if (value === null || (type !== "object" && type !== "function" && type !== "symbol"))
      return value as Slot;
    let link = this.#links.get(value);
    if (link) return link;
    if (this.#links.size >= MAX_OBJECTS) throw tooManyObjects();
    link = this.add(typeof value === "symbol" ? encodeSymbol(value) : undefined);
    this.#links.set(value, link);
    const pending = { value: value as object, node: link.node, holder: this.trail, step };
    if (type !== "symbol") (type === "function" ? this.#functions : this.#objects).push(pending);
    return link;
  }

  /** Adds a node that stands for no value of this process. */
  add(node: GraphNode | undefined): Link {
    return { node: this.#nodes.push(node) - 1 };
  }

  toChunks(): Uint8Array[] {
    const bufferLengths = this.buffers.layOut();
    const graph = serialize({ roots: this.#roots, nodes: this.#nodes, bufferLengths });
    const header = Buffer.alloc(HEADER_BYTES, MAGIC);
    header.writeUInt32LE(FORMAT_VERSION, 4);
    header.writeBigUInt64LE(BigInt(graph.length), 8);
    return [header, graph, ...this.buffers.copy(HEADER_BYTES + graph.length)];
  }

  #takeBatch(): Pending[] {
    return (this.#functions.length > 0 ? this.#functions : this.#objects).splice(0);
  }
}

function tooManyObjects(): RangeError {
  return new RangeError(
    `Cannot send more than ${MAX_OBJECTS.toLocaleString("en")} objects to another process. ` +
      "Put the numbers in typed arrays or tensors, or have each rank read the data from a file.",
  );
}

function encodeSymbol(symbol: symbol): GraphNode {
  const name = symbol.description;
  // Asked first, because Node 20's Symbol.dispose is in the registry and Node 24's is not.
  const property = name?.replace(/^(?:Symbol|nodejs)\./, "");
  if (property && Reflect.get(Symbol, property) === symbol)
    return { kind: "symbol", scope: "well-known", name: property };
  return { kind: "symbol", scope: Symbol.keyFor(symbol) === undefined ? "unique" : "registry", name };
}
