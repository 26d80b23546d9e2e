import type { Channel } from "../../../protocol/channel.js";

/** Paths are relative, with "/" between their parts. There is no message for a link, so none is ever made. */
export type TransferMessage =
  /** Says what is to come, so that too much is refused before it is sent. `entries` counts files and folders. */
  | { type: "begin"; entries: number; bytes: number }
  | { type: "folder"; path: string }
  /** `size` bytes of data follow. */
  | { type: "file"; path: string; size: number; executable: boolean }
  | { type: "data"; data: Uint8Array }
  | { type: "end" }
  /** From the receiver: all is written. */
  | { type: "done" }
  /** From either side. */
  | { type: "failed"; message: string };

export type TransferChannel = Channel<TransferMessage, TransferMessage>;

export type OnProgress = (progress: { bytes: number; totalBytes: number }) => void;

/** Tells the other side why a transfer failed, closes the channel, and gives the error back. */
export function passOn(channel: TransferChannel, error: unknown): unknown {
  void channel.send({ type: "failed", message: (error as Error).message });
  channel.close();
  return error;
}
