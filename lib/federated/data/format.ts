import type { Samples } from "./user.js";

/** Samples that have been counted, but not yet read. */
export interface Column {
  length: number;
  read(): Samples;
}

/** A users file as JSON and HDF5 both give it, before it is checked. */
export interface UsersFile {
  ids: unknown;
  counts: unknown;
  find: (id: string) => { x?: Column; y?: Column };
}
