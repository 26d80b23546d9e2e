export { defaultCollate } from "./collate.js";
export {
  ConcatDataset,
  type Dataset,
  type IterableDataset,
  randomSplit,
  Subset,
  TensorDataset,
} from "./datasets.js";
export { DistributedSampler } from "./distributed-sampler.js";
export { DataLoader } from "./loader.js";
export { RandomSampler, type Sampler, SequentialSampler, WeightedRandomSampler } from "./samplers.js";
export { TableDataset } from "./table/dataset.js";
export { getWorkerInfo } from "./worker-info.js";
