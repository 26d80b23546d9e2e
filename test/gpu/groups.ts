import { execFileSync } from "node:child_process";
import { getContext, TorchDistributor } from "torch-distributor";
import {
  DistributedDataParallel,
  initProcessGroup,
  type ProcessGroup,
  type ProcessGroupOptions,
} from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { lossOn, mlp, train } from "../distributed/helpers/mlp.js";
import { runRandomSequence } from "../distributed/helpers/random-sequence.js";
import { onRanks, thrownBy } from "../distributed/helpers/ranks.js";

const gpus = torch.cuda.deviceCount();

/** NCCL refuses two ranks of a host on one GPU. With too few, each rank poses as a host, and they use sockets. */
function onNccl<Result>(
  size: number,
  body: (group: ProcessGroup) => Result | Promise<Result>,
  options: ProcessGroupOptions = {},
) {
  const distributor = new TorchDistributor({ numProcesses: size, stdio: "silent", timeoutMs: 110_000 });
  return distributor.runAll(async () => {
    if (gpus < size) {
      const asHost = { NCCL_HOSTID: `host-${process.env.RANK}`, LOCAL_RANK: "0", LOCAL_WORLD_SIZE: "1" };
      Object.assign(process.env, asHost, { NCCL_SOCKET_IFNAME: "lo" });
    }
    return body(
      await initProcessGroup({ backend: "nccl", checkCollectives: true, timeoutMs: 60_000, ...options }),
    );
  });
}

function trainHalfOfEachBatch({ rank }: ProcessGroup) {
  const model = new DistributedDataParallel(mlp(rank).to("cuda"), { bucketCapMb: 0.001 });
  return train(model, (step) => lossOn(model, step, 8 * rank, 8, "cuda").backward());
}

describe.skipIf(gpus === 0)("CUDA tensors", () => {
  test("the launcher gives a rank its GPU, and its result comes back on the CPU", async () => {
    const [device, backend, result] = await new TorchDistributor({ useGpu: true }).run(async () => {
      const group = await initProcessGroup();
      const data = torch.ones([2], { device: getContext().device });
      await group.allReduce(data);
      return [data.device, group.backend, data] as const;
    });
    expect([device, backend, result.device, result.toArray()]).toEqual(["cuda:0", "shm", "cpu", [1, 1]]);
  });

  test.each([1, 2, 3])("nccl matches the reference on %i ranks", async (size) => {
    const checked = await onNccl(size, (group) => runRandomSequence(group, 1, 150, "cuda"));
    expect(Math.min(...checked)).toBeGreaterThanOrEqual(150);
  });

  test.each(["shm", "gloo"] as const)("%s matches the reference, through host memory", async (backend) => {
    const checked = await onRanks(2, { backend }, (group) => runRandomSequence(group, 2, 150, "cuda"));
    expect(Math.min(...checked)).toBeGreaterThanOrEqual(150);
  });

  test("nccl waits for kernels that were queued before it, in subgroups too", async () => {
    const results = await onNccl(2, async (group) => {
      const subgroup = (await group.newGroup([0, 1]))!;
      const sums = [];
      for (const each of [group, subgroup, group]) {
        const slow = torch.ones([4096, 4096], { device: "cuda" });
        for (let i = 0; i < 20; i++) slow.copy_(slow.matmul(slow).div(4096));
        const data = slow.get(0).mul(group.rank + 1);
        await each.allReduce(data);
        sums.push(data.mean().item());
      }
      await group.destroy();
      return sums;
    });
    expect(results).toEqual(Array(2).fill([3, 3, 3]));
  });

  test("DDP ends with the weights of one process on the joined batches", async () => {
    const alone = mlp(0);
    const expected = train(alone, (step) => lossOn(alone, step, 0, 16).backward());
    for (const [first, second] of [
      await onNccl(2, trainHalfOfEachBatch),
      await onRanks(2, { backend: "shm" }, trainHalfOfEachBatch),
    ]) {
      expect(first!.sub(expected).abs().max().item()).toBeLessThan(1e-4);
      expect(first!.equal(second!)).toBe(true);
    }
  });

  test("ranks that disagree on nccl are told what each passed", async () => {
    const errors = await onNccl(2, (group) =>
      thrownBy(() => group.allReduce(torch.ones([group.rank + 2], { device: "cuda" }))),
    );
    for (const error of errors) expect(error).toMatch(/rank 0.*2.*rank 1.*3/s);
  });

  // Unchecked, the wait is NCCL's own. Rank 1 waits in another group until rank 0 has caught the error and has
  // used its GPU again, so a watchdog that stalled or ended rank 0 would fail the job.
  test.each([
    { checkCollectives: true, before: 1, waiter: "" },
    { checkCollectives: false, before: 1, waiter: "NCCL" },
    { checkCollectives: false, before: 0, waiter: "rank 1" },
  ])("a rank that stays away from nccl is a timeout: %j", async ({ checkCollectives, before, waiter }) => {
    const stayAway = async (world: ProcessGroup) => {
      const group = (await world.newGroup(world.ranks, { timeoutMs: 10_000 }))!;
      const data = torch.ones([4], { device: "cuda" });
      if (before > 0) await group.allReduce(data);
      const error = world.rank === 0 ? await thrownBy(() => group.allReduce(data)) : "";
      const after = torch.ones([4], { device: "cuda" });
      await world.allReduce(after);
      return { error, sum: after.sum().item() };
    };
    const [first] = await onNccl(2, stayAway, { checkCollectives, timeoutMs: 45_000 });
    expect(first).toEqual({ error: expect.stringMatching(`^ERR_TIMEOUT.*${waiter}`), sum: 8 });
  });

  test("a rank that exits under unchecked nccl is an error that the others can catch", async () => {
    const leaveEarly = async (group: ProcessGroup) => {
      const data = torch.ones([4], { device: "cuda" });
      await group.allReduce(data);
      return group.rank === 0 ? thrownBy(() => group.allReduce(data)) : "";
    };
    const [error] = await onNccl(2, leaveEarly, { checkCollectives: false, timeoutMs: 15_000 });
    // NCCL notices a closed socket, but not a silent NVLink.
    expect(error).toMatch(/^ERR_(PEER_LOST|TIMEOUT)/);
  });

  test("one rank may destroy an nccl group before the others do", async () => {
    const ranks = await onNccl(2, async (world) => {
      const group = (await world.newGroup(world.ranks))!;
      await group.allReduce(torch.ones([4], { device: "cuda" }));
      if (world.rank === 0) await group.destroy();
      await world.barrier();
      await world.destroy();
      return [world.rank, process.env.TORCH_NCCL_BLOCKING_WAIT];
    });
    expect(ranks).toEqual([0, 1].map((rank) => [rank, process.env.TORCH_NCCL_BLOCKING_WAIT]));
  });

  test.skipIf(gpus < 2)("each rank makes a CUDA context on its own GPU only", async () => {
    const contexts = () =>
      execFileSync("nvidia-smi", ["--query-compute-apps=gpu_uuid", "--format=csv,noheader"], {
        encoding: "utf8",
      })
        .split("\n")
        .filter(Boolean).length;
    const before = contexts();
    const [during] = await onNccl(2, async (group) => {
      await group.allReduce(torch.ones([4], { device: "cuda" }));
      trainHalfOfEachBatch(group);
      await group.barrier();
      const count = contexts();
      await group.barrier();
      return count;
    });
    expect(during! - before).toBe(2);
  });

  test.skipIf(gpus < 2)("useGpu: false selects no GPU, and newGroup() keeps the selected one", async () => {
    const devices = (useGpu: boolean) =>
      new TorchDistributor({ numProcesses: 2, useGpu }).runAll(async () => {
        const group = await initProcessGroup();
        const selected = torch.cuda.currentDevice();
        torch.cuda.setDevice(1 - selected);
        await group.newGroup(group.ranks);
        return [selected, torch.cuda.currentDevice()].join();
      });
    expect(await devices(true)).toEqual(["0,1", "1,0"]);
    expect(await devices(false)).toEqual(["0,1", "0,1"]);
  });

  test("the bench command measures nccl", () => {
    const flags = ["--backend=nccl", "--nproc-per-node=1", "--sizes=4", "--duration-ms=20", "--json"];
    const printed = execFileSync(process.execPath, ["dist/cli/main.js", "bench", ...flags], {
      encoding: "utf8",
    });
    expect(JSON.parse(printed).results).toMatchObject([{ backend: "nccl", bytes: 4 }]);
  });
});
