import { writeLargeFileSync } from "../../support/records/atomic.js";
import { toPath } from "../../support/validation/path.js";
import { ArchiveWriter } from "../files/archive-writer.js";
import { saveNow, writeElements } from "../files/output.js";
import { scope } from "../scope.js";
import { pickle } from "./pickle.js";

/** The version of PyTorch's archive that every release since 1.6 reads. */
const ARCHIVE_VERSION = "3\n";

function write(value: unknown, path: string): void {
  const { bytes, storages } = pickle(value);
  writeLargeFileSync(path, (descriptor) => {
    const archive = new ArchiveWriter(descriptor);
    archive.add("data.pkl", (put) => put(bytes));
    archive.add("byteorder", (put) => put(Buffer.from("little")));
    storages.forEach((storage, key) => archive.add(`data/${key}`, (put) => writeElements(storage, put)));
    archive.add("version", (put) => put(Buffer.from(ARCHIVE_VERSION)));
    archive.finish();
  });
}

/**
 * Saves a value as Python's `torch.save` does. The file is on the disk by the time that the call returns, awaited or
 * not.
 *
 * @param value Tensors and plain data, nested in any way. For a model, pass its `stateDict()`.
 * @param path The file. An old one is replaced only when the new one is whole.
 *
 * @example
 * await torch.save({ model: model.stateDict(), optimizer: optimizer.stateDict(), step }, "state.pt");
 */
export function save(value: unknown, path: string | URL): Promise<void> {
  return saveNow("torch.save()", () => scope(() => write(value, toPath("path (the second argument)", path))));
}
