import { parseSize, refuse } from "../values.js";

export const defaultSizes = "4,1K,64K,1M,16M,64M";

const units = ["B", "KiB", "MiB", "GiB"];
const largest = 2 ** 30;

/** Reads "4,64K,1 MiB" as bytes. */
export function parseSizes(text: string): number[] {
  return text.split(",").map((item) => {
    const bytes = parseSize(item) ?? 0;
    if (bytes >= 1 && bytes <= largest) return bytes;
    return refuse(`"${item}" is not a size from 1 byte to 1G, such as 4, 64K or 16M.`);
  });
}

export function formatSize(bytes: number): string {
  const power = Math.floor(Math.log2(bytes) / 10);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}
