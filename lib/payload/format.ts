/**
 * The stored form of a payload: a header, the graph in V8's serialization, then each buffer's bytes.
 * The graph is a flat table, so that cycles and any depth of nesting cost no recursion.
 */
export const MAGIC = "TDPL";
export const FORMAT_VERSION = 1;
/** The magic, the version as a u32 and the graph's length as a u64, both little-endian. */
export const HEADER_BYTES = 16;
export const MAX_PAYLOAD_BYTES = 4 * 2 ** 30;
/** Each object costs several hundred bytes of heap on its way, and V8 ends a process whose heap is full. */
export const MAX_OBJECTS = 2_000_000;
/** The most that one read or write moves; Node refuses 2 GiB at once. */
export const MAX_CHUNK_BYTES = 256 * 2 ** 20;

export interface Graph {
  roots: [name: string, value: Slot][];
  nodes: GraphNode[];
  bufferLengths: number[];
}

export interface Link {
  node: number;
}

export type Slot = Link | string | number | bigint | boolean | null | undefined;

export interface Descriptor {
  get?: Slot;
  set?: Slot;
  /** Absent from an accessor. */
  writable?: boolean;
  enumerable: boolean;
  configurable: boolean;
}

/** Has a descriptor only where plain assignment would not give the same. */
export type Property = [key: Slot, value: Slot, descriptor?: Descriptor];

/** What is put on an object once it exists, and so may lead back to it. */
export interface Contents {
  prototype?: Slot;
  properties?: Property[];
  inextensible?: true;
}

/** Paths are absolute in memory. In a graph, they are relative to the project. */
export type ModuleAddress =
  { own: string } | { file: string; loader: Loader } | { specifier: string; from: string; loader: Loader };

export type Loader = "import" | "require";

/** The wrapper that the sender's compiler put around a module of the other module system. */
export type Interop = "vite" | "default-if-commonjs" | "default-always";

export interface ViewNode {
  kind: "view";
  type: string;
  buffer: number;
  byteOffset: number;
  length: number;
}

export type DataNode = Contents &
  (
    | { kind: "object"; fields?: Record<string, Slot> }
    | { kind: "error" }
    | { kind: "array"; items: Slot[] }
    | { kind: "sparse-array"; length: number }
    | { kind: "map"; entries: [Slot, Slot][] }
    | { kind: "set"; items: Slot[] }
    | { kind: "cloned"; value: object }
    | { kind: "url"; href: string }
    | { kind: "buffer"; buffer: number }
    | ViewNode
    | { kind: "symbol"; scope: "well-known" | "registry" | "unique"; name: string | undefined }
    | { kind: "error-prototype"; type: string }
    | { kind: "codec"; codec: string; fields: [string, Slot][] }
  );

export interface FunctionNode extends Contents {
  kind: "function";
  /** Evaluates to `(...early) => [theFunction, (captured) => void]`. */
  program: string;
  file: string;
  lineOffset: number;
  early: Slot[];
  captured: Slot[];
  /** What goes on the function's own `prototype` object. */
  instances?: Contents;
  /** Lets the process that first sent a class know it when it comes back. */
  classId?: string;
}

/** What a module has without importing it, made anew for the place where the function lands. */
export interface AmbientNode {
  kind: "ambient";
  name: "import" | "require" | "meta" | "filename" | "dirname";
  file: string;
  /** The literal specifiers that the function loads, as the sender resolved them. */
  resolved: [specifier: string, address: ModuleAddress][];
  interop?: Interop;
}

export type CodeNode = Contents &
  (
    | FunctionNode
    | AmbientNode
    | { kind: "bound"; target: Slot; receiver: Slot; args: Slot[] }
    | { kind: "global" }
    | { kind: "module"; address: ModuleAddress; interop?: Interop }
    | { kind: "member"; of: Slot; key: Slot }
    | { kind: "returned-class"; classId: string; name: string }
  );

export type GraphNode = DataNode | CodeNode;

export const ERROR_TYPES = {
  Error,
  AggregateError,
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
};

export function isLink(slot: Slot): slot is Link {
  return typeof slot === "object" && slot !== null;
}
