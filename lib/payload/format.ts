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
  roots: [name: string, value: Encoded][];
  nodes: GraphNode[];
  bufferLengths: number[];
  loading?: Loading;
}

/** What stood between the sender's modules and Node: tsx, vitest's Vite, or Node's own stripping of types. */
export type Compiler = "tsx" | "vite" | "strip";

/** How the sender loaded the modules that the graph refers to. */
export interface Loading {
  compiler: Compiler;
  tsconfig?: string;
}

/** An index into the graph's nodes. */
export interface NodeRef {
  node: number;
}

/** A value as the graph holds it: a primitive in place, and anything else by its node. */
export type Encoded = NodeRef | string | number | bigint | boolean | null | undefined;

export interface Descriptor {
  get?: Encoded;
  set?: Encoded;
  /** Absent from an accessor. */
  writable?: boolean;
  enumerable: boolean;
  configurable: boolean;
}

/** Has a descriptor only where plain assignment would not give the same. */
export type Property = [key: Encoded, value: Encoded, descriptor?: Descriptor];

/** What is set on an object after it is created, so that these values can refer back to the object. */
export interface Contents {
  prototype?: Encoded;
  properties?: Property[];
  inextensible?: true;
}

/** Paths are absolute in memory. In a graph, they are relative to the project. */
export type ModuleAddress =
  { own: string } | { file: string; loader: Loader } | { specifier: string; from: string; loader: Loader };

export type Loader = "import" | "require";

/** The wrapper that the sender's compiler put around a module of the other module system. */
export type Interop = "vite" | "default-if-commonjs" | "default-always" | "unwrap-compiled";

export interface ViewNode {
  kind: "view";
  type: string;
  buffer: number;
  byteOffset: number;
  length: number;
}

export type DataNode = Contents &
  (
    | { kind: "object"; fields?: Record<string, Encoded> }
    | { kind: "error" }
    | { kind: "array"; items: Encoded[] }
    | { kind: "sparse-array"; length: number }
    | { kind: "map"; entries: [Encoded, Encoded][] }
    | { kind: "set"; items: Encoded[] }
    | { kind: "cloned"; value: object }
    | { kind: "url"; href: string }
    | { kind: "buffer"; buffer: number }
    | ViewNode
    | { kind: "symbol"; scope: "well-known" | "registry" | "unique"; name: string | undefined }
    | { kind: "error-prototype"; type: string }
    | { kind: "codec"; codec: string; fields: [string, Encoded][] }
  );

export interface FunctionNode extends Contents {
  kind: "function";
  /** Evaluates to `(...early) => [theFunction, (captured) => void]`. */
  program: string;
  file: string;
  lineOffset: number;
  early: Encoded[];
  captured: Encoded[];
  /** What goes on the function's own `prototype` object. */
  instances?: Contents;
  /** Lets the process that first sent a class know it when it comes back. */
  classId?: string;
}

/** `import()`, `require`, `import.meta`, `__filename` or `__dirname`, which the receiver rebuilds for the function's file. */
export interface AmbientNode {
  kind: "ambient";
  name: "import" | "require" | "meta" | "filename" | "dirname";
  file: string;
  /** The literal specifiers that the function loads, as the sender resolved them. */
  resolved: [specifier: string, address: ModuleAddress][];
  interop?: Interop;
  /** Vite's constants in `import.meta.env`. */
  env?: Record<string, unknown>;
}

export interface ModuleNode {
  kind: "module";
  address: ModuleAddress;
  interop?: Interop;
  /** The exports that were imported by name, which the receiver's module must have too. */
  names?: string[];
}

export type CodeNode = Contents &
  (
    | FunctionNode
    | AmbientNode
    | { kind: "bound"; target: Encoded; receiver: Encoded; args: Encoded[] }
    | { kind: "global" }
    | ModuleNode
    | { kind: "member"; of: Encoded; key: Encoded }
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

export function isNodeRef(value: Encoded): value is NodeRef {
  return typeof value === "object" && value !== null;
}
