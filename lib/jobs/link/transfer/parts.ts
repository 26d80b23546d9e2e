/** A folder travels as a sequence of these, which proto/torch_distributor.proto explains. There is no part for a link, so a receiver never makes one. */
export type FilePart =
  | { kind: "totals"; totals: { entries: number; bytes: number } }
  | { kind: "folder"; folder: string }
  | { kind: "file"; file: { path: string; size: number; executable: boolean } }
  | { kind: "data"; data: Uint8Array }
  | { kind: "skipped"; skipped: string };

export interface TransferOptions {
  signal?: AbortSignal;
  onProgress?: (progress: { bytes: number; totalBytes: number }) => void;
}
