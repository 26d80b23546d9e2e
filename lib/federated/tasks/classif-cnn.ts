/** CIFAR-10 with a small convolutional network. */
import { readFileSync } from "node:fs";
import { cat, data, nn, tensor } from "../../torch/index.js";
import { readUsers } from "../data/read.js";
import { splitIid } from "../data/split.js";
import type { User } from "../data/user.js";
import type { FederatedTask, TaskConfig } from "../task.js";
import { BUILT_IN, type WithExtras } from "./built-in.js";
import { type Labelled, labelledSamples, lossAndAccuracy } from "./shared.js";

const IMAGES_PER_USER = 50;
const RECORD_BYTES = 1 + 3 * 32 * 32;
const BINARY_FILES = { train: [1, 2, 3, 4, 5].map((n) => `data_batch_${n}.bin`), test: ["test_batch.bin"] };

/** CIFAR-10's binary version: each record is a label, and then the image a colour at a time. */
function readCifar(files: string[]): User[] {
  const records = cat(
    files.map((file) => {
      const bytes = readFileSync(file);
      if (bytes.length > 0 && bytes.length % RECORD_BYTES === 0)
        return tensor(bytes, { shape: [-1, RECORD_BYTES] });
      throw new RangeError(`${file} does not hold whole CIFAR-10 records. It may be cut short.`);
    }),
  );
  const x = records.get(":", "1:").reshape(-1, 3, 32, 32).permute(0, 2, 3, 1);
  return splitIid({ x, y: records.select(1, 0) }, { numClients: Math.ceil(x.size(0) / IMAGES_PER_USER) });
}

/** Where the config names no file, FLUTE downloads CIFAR-10. We look for it under `dataPath`. */
function findUsers(config: TaskConfig, part: "train" | "test"): (() => User[] | Promise<User[]>) | undefined {
  const file = config.findFile(`data/classif_cnn/${part}_data.hdf5`);
  if (file) return () => readUsers(file);
  const binaries = BINARY_FILES[part].map((name) => config.findFile(`data/cifar-10-batches-bin/${name}`));
  return binaries.every((binary) => binary !== undefined) ? () => readCifar(binaries) : undefined;
}

export function classifCnn(config: TaskConfig): WithExtras<FederatedTask<nn.Sequential, Labelled>> {
  const named = config.data.train.string("list_of_train_data");
  const train = named ? undefined : findUsers(config, "train");
  if (!named && !train) {
    const places = "data/classif_cnn/train_data.hdf5 nor CIFAR-10's data/cifar-10-batches-bin/";
    config.data.train.fail("list_of_train_data", `names no file, and dataPath has neither ${places}.`);
  }
  const test = named ? undefined : findUsers(config, "test");

  return {
    model: () =>
      new nn.Sequential({
        conv1: new nn.Conv2d(3, 6, 5),
        relu1: new nn.ReLU(),
        pool1: new nn.MaxPool2d(2),
        conv2: new nn.Conv2d(6, 16, 5),
        relu2: new nn.ReLU(),
        pool2: new nn.MaxPool2d(2),
        flatten: new nn.Flatten(),
        fc1: new nn.Linear(400, 120),
        relu3: new nn.ReLU(),
        fc2: new nn.Linear(120, 84),
        relu4: new nn.ReLU(),
        fc3: new nn.Linear(84, 10),
      }),
    loss: (model, [x, y]) => nn.functional.crossEntropy(model.forward(x), y),
    metrics(model, [x, y]) {
      const scores = lossAndAccuracy(model.forward(x), y);
      // With one label for each image, FLUTE's micro-averaged F1 is the accuracy.
      return { ...scores, f1_score: scores.acc };
    },
    goals: { acc: "max", f1_score: "max" },
    dataset(samples) {
      const [x, y] = labelledSamples(samples, [32, 32, 3]).tensors;
      return new data.TensorDataset(x.permute(0, 3, 2, 1).contiguous(), y);
    },
    users: { train, val: test, test },
    [BUILT_IN]: { renameTensor: (name) => name.replace(/^net\./, "") },
  };
}
