import * as torch from "torch-distributor/torch";
import { epochs, type Row } from "./harness.js";

const { data } = torch;
const range = (length) => Array.from({ length }, (_, index) => index);

// prettier-ignore
export const loading: Row[] = [
  ["epochs(data.DistributedSampler(range(10), num_replicas=3, rank=2))",
    () => epochs(new data.DistributedSampler(range(10), { numReplicas: 3, rank: 2 }))],
  ["epochs(data.DistributedSampler(range(1000), num_replicas=4, rank=1, seed=42))",
    () => epochs(new data.DistributedSampler(range(1000), { numReplicas: 4, rank: 1, seed: 42 }))],
  ["epochs(data.DistributedSampler(range(10), num_replicas=3, rank=0, drop_last=True))",
    () => epochs(new data.DistributedSampler(range(10), { numReplicas: 3, rank: 0, dropLast: true }))],
  ["epochs(data.DistributedSampler(range(10), num_replicas=4, rank=3, shuffle=False))",
    () => epochs(new data.DistributedSampler(range(10), { numReplicas: 4, rank: 3, shuffle: false }))],
  ["epochs(data.DistributedSampler(range(2), num_replicas=7, rank=5))",
    () => epochs(new data.DistributedSampler(range(2), { numReplicas: 7, rank: 5 }))],
  ["epochs(data.SequentialSampler(range(4)))", () => epochs(new data.SequentialSampler(range(4)))],
  ["epochs(data.RandomSampler(range(9), generator=torch.Generator().manual_seed(1)))",
    () => epochs(new data.RandomSampler(range(9), { generator: new torch.Generator().manualSeed(1) }))],
  ["epochs(data.RandomSampler(range(5), num_samples=12))",
    () => epochs(new data.RandomSampler(range(5), { numSamples: 12 }))],
  ["epochs(data.RandomSampler(range(5), replacement=True, num_samples=40))",
    () => epochs(new data.RandomSampler(range(5), { replacement: true, numSamples: 40 }))],
  ["epochs(data.WeightedRandomSampler([0.1, 3, 1, 0.5], 9))",
    () => epochs(new data.WeightedRandomSampler([0.1, 3, 1, 0.5], 9))],
  ["epochs(data.DataLoader(data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), batch_size=3))",
    () => epochs(new data.DataLoader(new data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), { batchSize: 3 }))],
  ["epochs(data.DataLoader(data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), batch_size=3, shuffle=True, drop_last=True))",
    () => epochs(new data.DataLoader(new data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), { batchSize: 3, shuffle: true, dropLast: true }))],
  ["epochs(data.DataLoader(data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), batch_size=2, shuffle=True, generator=torch.Generator().manual_seed(5)))",
    () => epochs(new data.DataLoader(new data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), { batchSize: 2, shuffle: true, generator: new torch.Generator().manualSeed(5) }))],
  ["epochs(data.DataLoader(data.Subset(data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), [6, 1, 3]), batch_size=2))",
    () => epochs(new data.DataLoader(new data.Subset(new data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), [6, 1, 3]), { batchSize: 2 }))],
  ["epochs(data.DataLoader(data.ConcatDataset([data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), data.TensorDataset(torch.randn([7, 2]), torch.arange(7))]), batch_size=5))",
    () => epochs(new data.DataLoader(new data.ConcatDataset([new data.TensorDataset(torch.randn([7, 2]), torch.arange(7)), new data.TensorDataset(torch.randn([7, 2]), torch.arange(7))]), { batchSize: 5 }))],
  ["epochs(data.DataLoader([{'x': torch.randn([2]), 'name': 'a'}, {'x': torch.randn([2]), 'name': 'b'}], batch_size=2))",
    () => epochs(new data.DataLoader([{ x: torch.randn([2]), name: "a" }, { x: torch.randn([2]), name: "b" }], { batchSize: 2 }))],
  ["[part.indices for part in data.random_split(range(11), [0.5, 0.25, 0.25])]",
    () => data.randomSplit(range(11), [0.5, 0.25, 0.25]).map((part) => part.indices)],
  ["[part.indices for part in data.random_split(range(6), [4, 2])]",
    () => data.randomSplit(range(6), [4, 2]).map((part) => part.indices)],
];
