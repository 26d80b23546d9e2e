import { initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";

const group = await initProcessGroup();
const sum = torch.ones([1]);
await group.allReduce(sum);
if (sum.item() !== group.worldSize) throw new Error(`The sum is ${sum.item()}.`);
await group.destroy();
