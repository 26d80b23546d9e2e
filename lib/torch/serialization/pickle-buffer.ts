import { MOST_OPERATIONS, MOST_PICKLE_BYTES, Op } from "./opcodes.js";

/** A pickle's bytes as they are written, an operation at a time. */
export class PickleBuffer {
  #bytes = Buffer.allocUnsafe(256);
  #length = 0;
  operations = 0;

  get written(): Buffer {
    return this.#bytes.subarray(0, this.#length);
  }

  op(...codes: number[]): void {
    this.operations += codes.length;
    for (const code of codes) this.#unsigned(code, 1);
  }

  memo(op: number, index: number): void {
    this.op(op);
    this.#unsigned(index, 4);
  }

  number(value: number): void {
    if (Number.isSafeInteger(value) && !Object.is(value, -0)) return this.integer(BigInt(value));
    this.op(Op.BINFLOAT);
    const at = this.#extend(8);
    this.#bytes.writeDoubleBE(value, at);
  }

  integer(value: bigint): void {
    if (BigInt.asIntN(32, value) === value) {
      this.op(Op.BININT);
      return this.#unsigned(Number(value) >>> 0, 4);
    }
    let length = 5;
    while (BigInt.asIntN(8 * length, value) !== value) length++;
    this.op(Op.LONG1);
    this.#unsigned(length, 1);
    for (let rest = value; length-- > 0; rest >>= 8n) this.#unsigned(Number(rest & 0xffn), 1);
  }

  string(text: string): void {
    this.op(Op.BINUNICODE);
    this.#unsigned(Buffer.byteLength(text), 4);
    this.#text(text);
  }

  global(name: string): void {
    this.op(Op.GLOBAL);
    this.#text(`${name.replace(/\.(?=\w+$)/, "\n")}\n`);
  }

  tuple(writeItems: () => void): void {
    this.op(Op.MARK);
    writeItems();
    this.op(Op.TUPLE);
  }

  call(name: string, writeArguments: () => void = () => {}): void {
    this.global(name);
    this.tuple(writeArguments);
    this.op(Op.REDUCE);
  }

  #text(text: string): void {
    const at = this.#extend(Buffer.byteLength(text));
    this.#bytes.write(text, at);
  }

  #unsigned(value: number, width: number): void {
    const at = this.#extend(width);
    this.#bytes.writeUIntLE(value, at, width);
  }

  /** Gives the position of `count` new bytes. It refuses what torch.load() would. */
  #extend(count: number): number {
    const length = this.#length + count;
    if (length > MOST_PICKLE_BYTES || this.operations > MOST_OPERATIONS) {
      throw new RangeError(
        `Besides its tensors, a file holds up to ${MOST_OPERATIONS} values in ${MOST_PICKLE_BYTES} bytes. ` +
          "Save long arrays as tensors.",
      );
    }
    if (length > this.#bytes.length) this.#bytes = Buffer.concat([this.written], 2 * length);
    return (this.#length = length) - count;
  }
}
