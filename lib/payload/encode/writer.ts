import { serialize } from "node:v8";
import { Untransferable } from "../codecs.js";
import {
  FORMAT_VERSION,
  type Graph,
  type GraphNode,
  HEADER_BYTES,
  type NodeRef,
  type Loading,
  MAGIC,
  MAX_OBJECTS,
  type Encoded,
} from "../format.js";
import { BufferTable } from "./buffers.js";
import { refusal, type Step, type ReferenceChain } from "./chain.js";

/** Decides what each value becomes. It calls `ref()` for the values inside, and never recurses. */
export interface Encoder {
  encode(value: object): GraphNode;
  finish?(): void;
}

interface Pending extends ReferenceChain, NodeRef {
  value: object;
}

/** Walks values breadth first, so that an error names a short chain to the value that cannot be sent. */
export class GraphWriter {
  readonly buffers = new BufferTable();
  /** How the value that is being encoded is reached from a root, for error messages. */
  chain: ReferenceChain | undefined;
  readonly #roots: Graph["roots"] = [];
  readonly #nodes: (GraphNode | undefined)[] = [];
  readonly #refs = new Map<unknown, NodeRef>();
  // Functions go first: their modules' imports tell which classes in the data can go by reference.
  readonly #functions: Pending[] = [];
  readonly #objects: Pending[] = [];

  write(roots: Record<string, unknown>, encoder: Encoder): void {
    try {
      for (const [label, value] of Object.entries(roots))
        this.#roots.push([label, this.ref(value, { label })]);
      while (this.#functions.length + this.#objects.length > 0) {
        for (const pending of this.#takeBatch()) {
          this.chain = pending;
          this.#nodes[pending.node] = encoder.encode(pending.value);
        }
      }
      encoder.finish?.();
    } catch (error) {
      throw error instanceof Untransferable ? refusal(error, this.chain) : error;
    }
  }

  /** A primitive as it is. Anything else is queued for encoding, once, and this gives its place in the graph. */
  ref(value: unknown, step: Step): Encoded {
    const type = typeof value;
    if (value === null || (type !== "object" && type !== "function" && type !== "symbol"))
      return value as Encoded;
    let ref = this.#refs.get(value);
    if (ref) return ref;
    if (this.#refs.size >= MAX_OBJECTS) throw tooManyObjects();
    ref = this.add(typeof value === "symbol" ? encodeSymbol(value) : undefined);
    this.#refs.set(value, ref);
    const pending = { value: value as object, node: ref.node, holder: this.chain, step };
    if (type !== "symbol") (type === "function" ? this.#functions : this.#objects).push(pending);
    return ref;
  }

  /** Adds a node that stands for no value of this process. */
  add(node: GraphNode | undefined): NodeRef {
    return { node: this.#nodes.push(node) - 1 };
  }

  toChunks(loading?: Loading): Uint8Array[] {
    const bufferLengths = this.buffers.layOut();
    const graph = serialize({
      roots: this.#roots,
      nodes: this.#nodes,
      bufferLengths,
      ...(loading && { loading }),
    });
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
