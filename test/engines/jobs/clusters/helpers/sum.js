import { initProcessGroup } from "torch-distributor/distributed";

const group = await initProcessGroup();
const sum = Int32Array.of(group.rank + 1);
await group.allReduce(sum);
console.log(`sum ${sum[0]}`);
await group.destroy();
