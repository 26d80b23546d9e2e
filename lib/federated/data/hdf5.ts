import { resolve } from "node:path";
import type { Dataset } from "h5wasm/node";
import { tensor, type TensorData } from "../../torch/index.js";
import { importOptional } from "../../support/validation/optional.js";
import type { Column, UsersFile } from "./format.js";
import type { Samples } from "./user.js";

function samplesOf(dataset: Dataset): Samples {
  try {
    const { value, shape } = dataset;
    if (ArrayBuffer.isView(value)) return tensor(value as TensorData, { shape: shape! });
    return dataset.to_array() as unknown[];
  } catch (cause) {
    // HDF5's own message is a stack of C functions, many lines long.
    throw new Error(
      `HDF5 cannot read ${dataset.path}. It is damaged, or is stored in a way that h5wasm lacks, such as float16 or ` +
        "LZF compression. Save it as float32, uncompressed or with gzip.",
      { cause },
    );
  }
}

/** The file stays open, so that a user's samples are read only when they are needed. */
export async function openHdf5(file: string): Promise<UsersFile> {
  const h5wasm = await importOptional("h5wasm", `Reading ${file}`, () => import("h5wasm/node"));
  (await h5wasm.ready).activate_throwing_error_handler();
  const open = () => {
    try {
      return new h5wasm.File(resolve(file), "r");
    } catch (cause) {
      throw new TypeError(`${file} cannot be read as HDF5. It may be cut short or damaged.`, { cause });
    }
  };
  const root = open();

  function dataset(path: string): Dataset | undefined {
    try {
      const found = root.get(path);
      return found instanceof h5wasm.Dataset && found.shape?.length ? found : undefined;
    } catch {
      // HDF5 throws for a path that is not there.
      return undefined;
    }
  }
  function column(path: string, otherPath: string): Column | undefined {
    const found = dataset(path) ?? dataset(otherPath);
    return found && { length: found.shape![0]!, read: () => samplesOf(found) };
  }
  return {
    ids: dataset("users")?.to_array(),
    counts: dataset("num_samples")?.to_array(),
    find: (id) => ({
      x: column(`user_data/${id}/x`, `user_data/${id}`),
      y: column(`user_data_label/${id}`, `user_data/${id}/y`),
    }),
  };
}
