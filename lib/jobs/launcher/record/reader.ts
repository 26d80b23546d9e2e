import { open } from "node:fs/promises";
import { join } from "node:path";
import { decodeMetrics } from "../../../protocol/metrics.js";
import { parseJson, stringifyJson } from "../../../support/records/json.js";
import type { Emit } from "../events.js";
import { fromPlainFailure } from "../outcome.js";
import { type RecordedEvent, RecordFile } from "./format.js";

const CHUNK_BYTES = 2 ** 18;

function replay(event: RecordedEvent, emit: Emit): void {
  switch (event.type) {
    case "start":
      return emit("start", { restartCount: event.restartCount });
    case "log":
      return emit("log", { rank: event.rank, stream: event.stream, line: event.line });
    case "notice":
      return emit("notice", { message: event.message });
    case "restart":
      return emit("restart", { restartCount: event.restartCount, error: fromPlainFailure(event.failure) });
    case "report": {
      const { rank, bigints, checkpoint } = event;
      const metrics = bigints
        ? decodeMetrics(`${stringifyJson(event.metrics)}\n${JSON.stringify(bigints)}`)
        : event.metrics;
      return emit("report", { rank, metrics, ...(checkpoint && { checkpoint }) });
    }
  }
}

/** Reads the events of a record that may still be growing. */
export class EventReader {
  readonly #path: string;
  /** After the last whole line. A torn one is read again, since a requeued job's driver cuts it off. */
  #position = 0;

  constructor(folder: string) {
    this.#path = join(folder, RecordFile.events);
  }

  /** `pace` is awaited between batches of events. */
  async emitNew(emit: Emit, pace?: () => Promise<unknown>): Promise<void> {
    // Opened anew each time, which is what makes NFS show what another host has added.
    const file = await open(this.#path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "ENOENT") throw error;
    });
    try {
      for (let length = CHUNK_BYTES; file; await pace?.()) {
        const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, this.#position);
        const end = buffer.subarray(0, bytesRead).lastIndexOf("\n") + 1;
        this.#position += end;
        for (const line of buffer.toString("utf8", 0, end).split("\n"))
          if (line.trim()) replay(this.#parse(line), emit);
        if (bytesRead < length) return;
        if (end === 0) length *= 4;
      }
    } finally {
      await file?.close();
    }
  }

  #parse(line: string): RecordedEvent {
    try {
      return parseJson(line.trim()) as RecordedEvent;
    } catch (cause) {
      throw new Error(`${this.#path} has a line that is not JSON. Mend it or remove it.`, { cause });
    }
  }
}
