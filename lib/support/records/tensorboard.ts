/** TensorBoard's event files: protocol buffers of `tensorflow.Event`, each framed with its length and checksums. */
import { stringifyJson } from "./json.js";
import { asNumber, type Config, flatten } from "./values.js";

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  return crc;
});

/** CRC-32C, rotated and offset as TensorFlow's records have it. */
function checksum(bytes: Uint8Array): Buffer {
  const crc = ~bytes.reduce((crc, byte) => CRC_TABLE[(crc ^ byte) & 0xff]! ^ (crc >>> 8), ~0);
  return fixed(4, (buffer) => buffer.writeUInt32LE((((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0));
}

function fixed(length: number, write: (buffer: Buffer) => void): Buffer {
  const buffer = Buffer.alloc(length);
  write(buffer);
  return buffer;
}

function varint(value: number): Buffer {
  const bytes = [];
  for (; value >= 0x80; value = Math.floor(value / 0x80)) bytes.push((value % 0x80) | 0x80);
  return Buffer.from([...bytes, value]);
}

const field = (number: number, wireType: number, ...parts: Buffer[]) =>
  Buffer.concat([varint(number * 8 + wireType), ...parts]);
const integer = (number: number, value: number) => field(number, 0, varint(value));
const double = (number: number, value: number) =>
  field(
    number,
    1,
    fixed(8, (to) => to.writeDoubleLE(value)),
  );
const float = (number: number, value: number) =>
  field(
    number,
    5,
    fixed(4, (to) => to.writeFloatLE(value)),
  );
const bytes = (number: number, value: Buffer) => field(number, 2, varint(value.length), value);
const text = (number: number, value: string) => bytes(number, Buffer.from(value));
const message = (number: number, fields: Buffer[]) => bytes(number, Buffer.concat(fields));

function event(...fields: Buffer[]): Buffer {
  const wallTime = double(1, Date.now() / 1000);
  const data = Buffer.concat([wallTime, ...fields]);
  const length = fixed(8, (buffer) => buffer.writeBigUInt64LE(BigInt(data.length)));
  return Buffer.concat([length, checksum(length), data, checksum(data)]);
}

const summary = (values: Buffer[]) => message(5, values);
const summaryValue = (tag: string, content: Buffer) => message(1, [text(1, tag), content]);

/** The one field of a `google.protobuf.Value`. */
function parameterValue(value: unknown): Buffer {
  if (typeof value === "number") return double(2, value);
  if (typeof value === "boolean") return integer(4, Number(value));
  return text(3, typeof value === "string" ? value : stringifyJson(value ?? null));
}

export function eventFileName(): string {
  return `events.out.tfevents.${(Date.now() / 1000).toFixed(3)}.${process.pid}`;
}

/** How a file begins: with its version, and the config for the HParams dashboard. */
export function firstEvents(config: Config): Buffer {
  const parameters = [...flatten(config)].map(([key, value]) =>
    message(1, [text(1, key), message(2, [parameterValue(value)])]),
  );
  const sessionStart = message(3, [...parameters, double(5, Date.now() / 1000)]);
  const metadata = message(9, [message(1, [text(1, "hparams"), bytes(2, sessionStart)])]);
  const version = text(3, "brain.Event:2");
  return Buffer.concat([
    event(version),
    event(summary([summaryValue("_hparams_/session_start_info", metadata)])),
  ]);
}

export function scalarsEvent(step: number, metrics: ReadonlyMap<string, unknown>): Buffer {
  const values = [...metrics].flatMap(([tag, value]) => {
    const number = asNumber(value);
    return number === undefined ? [] : summaryValue(tag, float(2, number));
  });
  return event(integer(2, step), summary(values));
}
