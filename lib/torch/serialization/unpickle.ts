// Reads a pickle as a description. Where Python would import a name or call it, this only notes that it would.

import { FormatError } from "../files/input.js";
import { MOST_OPERATIONS, Op } from "./opcodes.js";

/** A class, a function or a constant, such as `torch.FloatStorage`. */
export class Global {
  constructor(readonly name: string) {}
}

/** What calling `callee` would give. `items` were added to it afterwards: a dict's keys and values, by turns. */
export class Call {
  readonly items: unknown[] = [];

  constructor(
    readonly callee: string,
    readonly args: unknown[] = [],
  ) {}
}

/** Stands for something outside the pickle. In PyTorch's, that is a storage. */
export class PersistentId {
  constructor(readonly id: unknown) {}
}

export interface Pickle {
  /** Lists and tuples are arrays. Dicts and sets are calls. */
  value: unknown;
  globals: Set<string>;
  persistentIds: PersistentId[];
  /** In bytes. */
  length: number;
}

export class CutShort extends FormatError {}

const damaged = (problem: string) => new FormatError(`its pickle is damaged: ${problem}`);

function integerOf(bytes: Buffer): number | bigint {
  const value = BigInt.asIntN(8 * bytes.length, BigInt(`0x0${Buffer.from(bytes).reverse().toString("hex")}`));
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

class Unpickler {
  #position = 0;
  readonly #stack: unknown[] = [];
  readonly #marks: number[] = [];
  readonly #memo = new Map<number, unknown>();
  readonly #globals = new Set<string>();
  readonly #persistentIds: PersistentId[] = [];

  constructor(private readonly bytes: Buffer) {}

  run(): Pickle {
    for (let count = 0; count < MOST_OPERATIONS; count++) {
      const op = this.#unsigned(1);
      if (op === Op.STOP) {
        const [value] = this.#pop(1);
        return { value, globals: this.#globals, persistentIds: this.#persistentIds, length: this.#position };
      }
      const made = this.#step(op);
      if (made !== undefined) this.#stack.push(made);
    }
    throw new FormatError(
      `its pickle has more than ${MOST_OPERATIONS} steps. Save long lists of numbers as tensors`,
    );
  }

  /** Gives what the operation pushes, if anything. */
  // prettier-ignore
  #step(op: number): unknown {
    switch (op) {
      case Op.PROTO: return void this.#take(1);
      case Op.FRAME: return void this.#take(8);
      case Op.MARK: return void this.#marks.push(this.#stack.length);
      case Op.POP: return void this.#pop(1);
      case Op.POP_MARK: return void this.#popToMark();

      case Op.NONE: return null;
      case Op.NEWTRUE: return true;
      case Op.NEWFALSE: return false;
      case Op.BININT1: return this.#unsigned(1);
      case Op.BININT2: return this.#unsigned(2);
      case Op.BININT: return this.#unsigned(4) | 0;
      case Op.LONG1: return integerOf(this.#counted(1));
      case Op.BINFLOAT: return this.#take(8).readDoubleBE();
      case Op.SHORT_BINSTRING: case Op.SHORT_BINUNICODE: return this.#counted(1).toString();
      case Op.BINSTRING: case Op.BINUNICODE: return this.#counted(4).toString();
      case Op.SHORT_BINBYTES: return new Uint8Array(this.#counted(1));
      case Op.BINBYTES: return new Uint8Array(this.#counted(4));
      case Op.BYTEARRAY8: return new Uint8Array(this.#take(Number(this.#take(8).readBigUInt64LE())));

      case Op.EMPTY_LIST: case Op.EMPTY_TUPLE: return [];
      case Op.TUPLE1: case Op.TUPLE2: case Op.TUPLE3: return this.#pop(op - Op.TUPLE1 + 1);
      case Op.TUPLE: return this.#popToMark();
      case Op.EMPTY_DICT: return new Call("builtins.dict");
      case Op.EMPTY_SET: return new Call("builtins.set");
      case Op.FROZENSET: return new Call("builtins.set", [this.#popToMark()]);
      case Op.APPEND: return this.#add(this.#pop(1));
      case Op.SETITEM: return this.#add(this.#pop(2));
      case Op.APPENDS: case Op.SETITEMS: case Op.ADDITEMS: return this.#add(this.#popToMark());

      case Op.BINPUT: return this.#remember(this.#unsigned(1));
      case Op.LONG_BINPUT: return this.#remember(this.#unsigned(4));
      case Op.MEMOIZE: return this.#remember(this.#memo.size);
      case Op.BINGET: return this.#recall(this.#unsigned(1));
      case Op.LONG_BINGET: return this.#recall(this.#unsigned(4));

      case Op.GLOBAL: return this.#global([this.#line(), this.#line()]);
      case Op.STACK_GLOBAL: return this.#global(this.#pop(2));
      case Op.REDUCE: case Op.NEWOBJ: return this.#call(this.#pop(2));
      case Op.NEWOBJ_EX: return this.#call(this.#pop(3));
      // Sets attributes. Among the types that we read, only a state dict's versions are kept so.
      case Op.BUILD: return this.#pop(2)[0];
      case Op.BINPERSID: return this.#persistentId();
      default: throw damaged(`byte ${this.#position - 1} is 0x${op.toString(16)}, which torch.save() never writes there`);
    }
  }

  #advance(length: number): number {
    if (length > this.bytes.length - this.#position) throw new CutShort("its pickle is cut short");
    return (this.#position += length) - length;
  }

  #take(length: number): Buffer {
    return this.bytes.subarray(this.#advance(length), this.#position);
  }

  #unsigned(width: number): number {
    return this.bytes.readUIntLE(this.#advance(width), width);
  }

  #counted(width: number): Buffer {
    return this.#take(this.#unsigned(width));
  }

  #line(): string {
    const end = this.bytes.indexOf("\n", this.#position);
    return this.#take(end < 0 ? Infinity : end + 1 - this.#position)
      .toString()
      .slice(0, -1);
  }

  #need(count: number): void {
    if (this.#stack.length - count < (this.#marks.at(-1) ?? 0))
      throw damaged("it uses a value that is not there");
  }

  #pop(count: number): unknown[] {
    this.#need(count);
    return this.#stack.splice(-count);
  }

  #top(): unknown {
    this.#need(1);
    return this.#stack.at(-1);
  }

  #popToMark(): unknown[] {
    const mark = this.#marks.pop();
    if (mark === undefined) throw damaged("it closes a group that it never opened");
    return this.#stack.splice(mark);
  }

  #add(items: unknown[]): void {
    const top = this.#top();
    const list: unknown = top instanceof Call ? top.items : top;
    if (!Array.isArray(list)) throw damaged("it adds items to something that holds none");
    for (const item of items) list.push(item);
  }

  #remember(index: number): void {
    this.#memo.set(index, this.#top());
  }

  #recall(index: number): unknown {
    if (!this.#memo.has(index)) throw damaged("it refers to a value that it never stored");
    return this.#memo.get(index);
  }

  #global([module, name]: unknown[]): Global {
    const isName = (part: unknown): part is string => typeof part === "string" && part.length <= 1000;
    if (!isName(module) || !isName(name)) throw damaged("it imports something with no proper name");
    // Protocol 2 has Python 2's names.
    const global = new Global(`${module === "__builtin__" ? "builtins" : module}.${name}`);
    this.#globals.add(global.name);
    return global;
  }

  /** A callee may be another call's result. Nothing that we read is, so that gets a name that is refused. */
  #call([callee, args]: unknown[]): Call {
    if (!Array.isArray(args)) throw damaged("it makes a call with no list of arguments");
    return new Call(callee instanceof Global ? callee.name : "a computed function", args);
  }

  #persistentId(): PersistentId {
    const id = new PersistentId(this.#pop(1)[0]);
    this.#persistentIds.push(id);
    return id;
  }
}

/** Reads the pickle at the start of `bytes`. */
export function unpickle(bytes: Buffer): Pickle {
  return new Unpickler(bytes).run();
}
