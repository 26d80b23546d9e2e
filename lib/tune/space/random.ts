import { createHash } from "node:crypto";

/** Gives numbers from 0 up to, but not including, 1. */
export type Random = () => number;

/** The stream that belongs to a key. Streams are independent, so a new parameter leaves the others as they were. */
export function randomStream(...key: (string | number)[]): Random {
  let count = 0;
  return () => {
    const digest = createHash("sha256")
      .update(JSON.stringify([...key, count++]))
      .digest();
    return Number(digest.readBigUInt64BE() >> 11n) / 2 ** 53;
  };
}
