/** What a page's samples take for granted, as if it were the page's first sample. */
export const givens: Record<string, string> = {
  "docs/callables.md": `declare const distributor: import("torch-distributor").TorchDistributor;`,
  "docs/launcher.md": `
declare function load(folder: string): Promise<number>;
declare function trainOneEpoch(): Promise<number>;
declare function saveToFolder(epoch: number): Promise<string>;`,
  "docs/remote.md": `declare function train(): Promise<number>;`,
  "docs/tensors.md": `
declare const model: import("torch-distributor/torch").nn.Module;
declare const tokens: import("torch-distributor/torch").Tensor;`,
  "docs/tune.md": `declare const options: import("torch-distributor/tune").TunerOptions<{ lr: number; width: number }>;`,
};
