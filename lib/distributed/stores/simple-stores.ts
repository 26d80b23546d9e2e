import { access, constants } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { LOOPBACK } from "../../support/system/addresses.js";
import { addon } from "../../addon/addon.js";
import { inBackground } from "../../addon/background.js";
import { makeRoomForObject } from "../../torch/memory.js";
import { checkInteger, checkType } from "../../support/validation/arguments.js";
import { readOptions } from "../../support/validation/options.js";
import { TIMEOUT_CHECKS } from "../waiting.js";
import { Connection, type OpenStore } from "./connection.js";
import { checkStore, defaultStoreTimeoutMs, stateOf, Store, type StoreOptions } from "./store.js";

function timeoutOf(owner: string, options: StoreOptions): number {
  return readOptions(owner, options, TIMEOUT_CHECKS).timeoutMs ?? defaultStoreTimeoutMs;
}

async function openFile(path: string, users: number): Promise<OpenStore> {
  // c10d would wait minutes for the folder to appear.
  await access(dirname(path), constants.W_OK).catch((cause: unknown) => {
    throw new Error(`A FileStore needs a folder that it can write to, and ${dirname(path)} is not one.`, {
      cause,
    });
  });
  makeRoomForObject();
  return { native: await inBackground((callback) => addon.openFileStore(path, users, callback)) };
}

/**
 * A store in a file that all ranks can reach.
 *
 * @param path The file. Its folder must exist. Do not reuse a file that a crashed run left.
 * @param worldSize How many processes use it. The last of them to close it deletes the file. By default none does.
 * @param options How long to wait for a key.
 *
 * @example
 * const store = new FileStore("/shared/meeting", 2);
 * await initProcessGroup({ store, rank: Number(process.argv[2]), worldSize: 2 });
 */
export class FileStore extends Store {
  constructor(path: string, worldSize = -1, options: StoreOptions = {}) {
    checkType("path", path, "string");
    checkInteger("worldSize", worldSize, -1, 2 ** 31 - 1);
    const timeoutMs = timeoutOf("FileStore", options);
    const connection = new Connection(openFile(resolve(path), worldSize));
    super({ connection, prefix: "", timeoutMs, isServer: false });
  }
}

/**
 * A store in this thread's memory, as for a test.
 *
 * @param options How long to wait for a key.
 *
 * @example
 * await initProcessGroup({ store: new HashStore(), rank: 0, worldSize: 1 });
 */
export class HashStore extends Store {
  constructor(options: StoreOptions = {}) {
    const timeoutMs = timeoutOf("HashStore", options);
    makeRoomForObject();
    const connection = new Connection({ native: addon.openHashStore(), localAddress: LOOPBACK });
    super({ connection, prefix: "", timeoutMs, isServer: false });
  }
}

/**
 * A view of another store, whose keys cannot clash with that store's other keys.
 *
 * @param prefix A key of this view is `prefix/key` in `store`.
 * @param store The store that holds the keys. Closing the view closes it.
 *
 * @example
 * await new PrefixStore("scores", store).set("best", "0.97");
 */
export class PrefixStore extends Store {
  constructor(prefix: string, store: Store) {
    checkType("prefix", prefix, "string");
    checkStore(store);
    const state = stateOf(store);
    super({ ...state, prefix: `${state.prefix}${prefix}/` });
  }
}
