/** How a callable gets to its ranks, and their values back: as files in the workspace, which is on our own disk. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Packed, unpackFile } from "../payload/index.js";
import type { HostInfo } from "../protocol/messages.js";

export const payloadFile = (host: HostInfo): string => join(host.workspace, "payload");

export const resultFile = (host: HostInfo, attempt: number, rank: number): string =>
  join(host.workspace, `result-${attempt}-${rank}`);

export async function deliverPayload(host: HostInfo, payload: Packed): Promise<void> {
  await writeFile(payloadFile(host), payload.chunks);
}

export async function collectResult(file: string, projectRoot: string): Promise<unknown> {
  return (await unpackFile(file, { projectRoot })).result;
}
