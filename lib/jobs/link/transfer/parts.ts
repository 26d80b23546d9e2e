/** All that travels of a file's mode. The receiver's umask decides the rest. */
export interface Permissions {
  executable?: boolean;
  ownerOnly?: boolean;
}

/** A folder travels as a sequence of these, which proto/torch_distributor.proto explains. There is no part for a link, so a receiver never makes one. */
export type FilePart =
  | { kind: "totals"; totals: { entries: number; bytes: number } }
  | { kind: "folder"; folder: string }
  | { kind: "file"; file: { path: string; size: number } & Permissions }
  | { kind: "data"; data: Uint8Array }
  | { kind: "skipped"; skipped: string };

export interface TransferOptions {
  signal?: AbortSignal;
  onProgress?: (progress: { bytes: number; totalBytes: number }) => void;
}
