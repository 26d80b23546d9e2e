import type { LockOptions, LockResult } from "../../support/records/lock.js";
import { isS3Url } from "../../support/validation/path.js";
import { FolderStorage } from "./folder-storage.js";

/** A local folder with a rank's files, or a function that puts them into the empty folder that it is given. */
export type FileSource = string | ((folder: string) => Promise<unknown>);

/** Where the files of a checkpoint collect until it is whole. */
export interface DraftPlace {
  /** A hidden folder of the storage, which the caller makes and removes. */
  folder: string;
  /** The name that the checkpoint is to have. */
  name: string;
}

/** What checkpoints need of a folder or of S3. Paths are relative to `location`. */
export interface Storage {
  /** An absolute path, or an S3 URL. */
  readonly location: string;

  tryLock(options: LockOptions): Promise<LockResult<AsyncDisposable>>;
  /** The names in a folder. One that does not exist has none. */
  names(folder: string): Promise<string[]>;
  read(path: string): Promise<string | undefined>;
  /** A reader finds all of the old text or all of the new. */
  write(path: string, text: string): Promise<void>;
  makeFolder(path: string): Promise<void>;
  removeFolder(path: string): Promise<void>;
  hasFolder(path: string): Promise<boolean>;
  /** Whether we may use a folder that another host made as that host does. */
  mayWriteTo(path: string): Promise<boolean>;

  /** The names of the checkpoints that are whole, the oldest first. */
  checkpoints(): Promise<string[]>;
  reserveName(): Promise<string>;
  /** Stores one rank's files. Links are followed. */
  addFiles(draft: DraftPlace, rank: number, source: FileSource, signal?: AbortSignal): Promise<void>;
  /** Joins the ranks' files into the checkpoint. A kill at any moment leaves all of it or none. */
  publish(draft: DraftPlace): Promise<void>;
  /** Removes what `addFiles` put outside the draft's folder, unless it was published. */
  discard(draft: DraftPlace): Promise<void>;
  remove(name: string): Promise<void>;
  /** Resolves to a local folder with a checkpoint's files: its own, or else a copy in `spare`. */
  open(name: string, spare: string, signal?: AbortSignal): Promise<string>;
}

export async function openStorage(location: string): Promise<Storage> {
  if (!isS3Url(location)) return new FolderStorage(location);
  const { S3Storage } = await import("./s3/storage.js");
  return S3Storage.open(location);
}
