// Usage: npx tsx examples/image-folder.ts FOLDER, where FOLDER has a subfolder of images for each class.
import { readdirSync } from "node:fs";
import { dirname, resolve } from "node:path";
import sharp from "sharp";
import { data, manualSeed, nn, noGrad, optim, rand, tensor } from "torch-distributor/torch";

const root = process.argv[2];
if (!root) throw new Error("Name a folder that has a subfolder of images for each class.");
const names = readdirSync(root, { recursive: true, encoding: "utf8" });
const files = names.filter((name) => /\.(png|jpe?g|webp)$/i.test(name)).sort();
const classes = [...new Set(files.map(dirname))];

const images = {
  length: files.length,
  async at(index: number) {
    const file = files[index]!;
    const pixels = await sharp(resolve(root, file)).resize(32, 32).removeAlpha().raw().toBuffer();
    const image = tensor(pixels, { shape: [32, 32, 3] }).permute(2, 0, 1);
    return { image: image.div(255), label: BigInt(classes.indexOf(dirname(file))) };
  },
};

manualSeed(0);
const [train, heldOut] = data.randomSplit(images, [0.8, 0.2]);
const loader = new data.DataLoader(train, {
  batchSize: 16,
  shuffle: true,
  numWorkers: 2,
  persistentWorkers: true,
});
const model = new nn.Sequential(
  new nn.Conv2d(3, 16, 3, { stride: 2 }),
  new nn.ReLU(),
  new nn.Conv2d(16, 32, 3, { stride: 2 }),
  new nn.ReLU(),
  new nn.Flatten(),
  new nn.Linear(32 * 7 * 7, classes.length),
);
const optimizer = new optim.AdamW(model.parameters(), { lr: 2e-3 });

for (let epoch = 1; epoch <= 5; epoch++) {
  let total = 0;
  for await (const { image, label } of loader) {
    optimizer.zeroGrad();
    const loss = nn.functional.crossEntropy(
      model.forward(rand([]).item() < 0.5 ? image.flip([3]) : image),
      label,
    );
    loss.backward();
    optimizer.step();
    total += loss.item();
  }
  console.log(`epoch ${epoch}: loss ${(total / loader.length).toFixed(4)}`);
}

let correct = 0;
for await (const { image, label } of new data.DataLoader(heldOut, { batchSize: 64, prefetchFactor: 2 }))
  correct += noGrad(() => model.forward(image).argmax(1).eq(label).sum().item());
console.log(`Accuracy on held-out images: ${((100 * correct) / heldOut.length).toFixed(1)}%`);
