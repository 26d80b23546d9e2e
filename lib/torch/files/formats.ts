// Telling a file's format from its ends, so that a loader that was given the wrong file can name the right one.

import { closeSync, openSync, readdirSync, readSync, statSync } from "node:fs";

/** What each format is, and what to do with it. */
const ADVICE = {
  safetensors: "it is a safetensors file. Open it with torch.loadSafetensors()",
  safetensorsFolder: "it holds or lists safetensors files. Open it with torch.loadSafetensors()",
  saved: "it is what torch.save() writes. Open it with torch.load()",
  savedFolder: "it holds or lists files that torch.save() wrote. Open it with torch.load()",
  script: "it is a TorchScript module. Open it with torch.jit.load()",
  exported: "it is an exported program. Open it with torch.export.load()",
  npy: "it is a NumPy array. Open it with torch.loadNpy()",
  npz: "it is a zip archive of NumPy arrays. Unzip it, and open each with torch.loadNpy()",
  zip: "it is a zip archive, as the files of torch.load(), torch.jit.load() and torch.export.load() are",
  table: "it is a Parquet or Arrow table. Open it with data.TableDataset.open()",
  gguf: "it is a GGUF file, which llama.cpp reads. Get the model's safetensors files",
  hdf5: "it is an HDF5 file, as Keras writes. Convert it in Python",
  tar: "it is a tar archive, as the first PyTorch wrote. Unpack it, or load it in Python and save it again",
  gzip: "it is compressed with gzip. Unpack it first",
  lfs: "it is a Git LFS pointer. Run `git lfs pull`",
  html: "it is a web page, as a failed download leaves. Download the file again",
};

export type Format = keyof typeof ADVICE;

/** Enough for the last few hundred names of a zip archive's directory. */
const END_BYTES = 2 ** 16;

const BY_START: [Format, RegExp][] = [
  ["npy", /^\x93NUMPY/],
  // The pickled magic number of the format before PyTorch 1.6.
  // oxlint-disable-next-line no-control-regex
  ["saved", /^\x80.{1,10}\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19/s],
  ["table", /^(PAR1|ARROW1)/],
  ["gguf", /^GGUF/],
  ["hdf5", /^\x89HDF/],
  ["lfs", /^version https:/],
  ["html", /^\s*<(!doctype html|html)/i],
  ["safetensorsFolder", /^\s*\{.*"weight_map".*\.safetensors"/s],
  ["savedFolder", /^\s*\{.*"weight_map".*\.bin"/s],
  ["safetensors", /^.{4}\0{4}\{["}\s]/s], // oxlint-disable-line no-control-regex
  ["tar", /^.{257}ustar/s],
  ["gzip", /^\x1f\x8b\x08/], // oxlint-disable-line no-control-regex
];

/** In this order, since a .pt2 file has saved tensors inside it, and TorchScript has a data.pkl too. */
const BY_ZIP_NAMES: [Format, RegExp][] = [
  ["exported", /\/(archive_format|serialized_exported_program\.json)/],
  ["script", /\/constants\.pkl/],
  ["saved", /\/(data\.pkl|data\/\d+)/],
  ["npz", /\.npy/],
];

const BY_FOLDER_NAMES: [Format, RegExp][] = [
  ["safetensorsFolder", /\.safetensors$/m],
  ["savedFolder", /^pytorch_model.*\.bin$/m],
];

function readText(path: string, position: number): string {
  const descriptor = openSync(path, "r");
  try {
    const bytes = Buffer.alloc(END_BYTES);
    return bytes.toString("latin1", 0, readSync(descriptor, bytes, 0, END_BYTES, position));
  } finally {
    closeSync(descriptor);
  }
}

function formatOf(path: string): Format | undefined {
  const match = (table: [Format, RegExp][], text: string) => table.find(([, mark]) => mark.test(text))?.[0];
  const stats = statSync(path);
  if (stats.isDirectory()) return match(BY_FOLDER_NAMES, readdirSync(path).join("\n"));
  if (!stats.isFile()) return undefined;
  const start = readText(path, 0);
  if (!start.startsWith("PK\x03\x04")) return match(BY_START, start);
  const end = readText(path, Math.max(0, stats.size - END_BYTES));
  // What is left of an archive that lost its directory says too little.
  return (end.includes("PK\x05\x06") && match(BY_ZIP_NAMES, end)) || "zip";
}

/**
 * For a loader of `expected` that has failed on `path`: what the file is and what opens it, as a clause, if it is
 * in another format that we know. It goes by a few marks, so it explains a failure and never decides one.
 */
export function rightLoaderFor(path: string, expected: Format | "elements"): string | undefined {
  const found = formatOf(path);
  if (found === "zip" && BY_ZIP_NAMES.some(([format]) => format === expected)) return undefined;
  return found && found !== expected && found !== `${expected}Folder` ? ADVICE[found] : undefined;
}
