import { createHash } from "node:crypto";
import { TorchDistributor } from "torch-distributor";
import { DistributedDataParallel, initProcessGroup, type ProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";
import { lossOn, mlp, train } from "../../distributed/helpers/mlp.js";
import { runRandomSequence } from "../../distributed/helpers/random-sequence.js";
import { thrownBy } from "../../distributed/helpers/ranks.js";
import { startRanks } from "../../distributed/helpers/unsupervised.js";
import { cli } from "../../helpers/sandbox.js";
import { canMakeHosts, useNetwork } from "../helpers/network.js";
import { requires } from "../helpers/python.js";

/** Ranks on this machine, whose variables put them on these hosts. */
function onHosts<Result>(hosts: number[], body: (group: ProcessGroup) => Promise<Result>) {
  const distributor = new TorchDistributor({
    numProcesses: hosts.length,
    stdio: "silent",
    timeoutMs: 110_000,
  });
  return distributor.runAll(async () => {
    Object.assign(process.env, { GROUP_RANK: hosts[Number(process.env.RANK)], LOCAL_WORLD_SIZE: 1 });
    return body(await initProcessGroup({ timeoutMs: 100_000 }));
  });
}

/** Sums of random numbers, at lengths that leave elements over, and their distance from the same sums made here. */
function reduceRandom(group: ProcessGroup) {
  const digest = createHash("sha256");
  const errors = (["float32", "bfloat16", "complex64"] as const).flatMap((dtype) =>
    [7, 70_001, 300_007].map((length) => {
      const inputs = group.ranks.map((rank) => (torch.manualSeed(rank), torch.randn([length], { dtype })));
      const expected = torch.stack(inputs).mean(0);
      const data = inputs[group.rank]!;
      group.allReduceSync(data, { op: "avg" });
      digest.update(data.view("uint8").toTypedArray());
      return Number(data.sub(expected).abs().max().item()) / (dtype === "bfloat16" ? 0.05 : 1e-5);
    }),
  );
  return { digest: digest.digest("hex"), error: Math.max(...errors) };
}

test("every collective is right on uneven, interleaved and lone hosts, with the same bits on all ranks", async () => {
  const layouts = [
    [0, 1, 2, 3, 4], // uneven and interleaved
    [0, 1, 3, 4], // two by two, interleaved
    [0, 2, 3, 4], // a host with one rank
    [1, 2, 3, 5], // three hosts
  ];
  const results = await onHosts([0, 1, 0, 1, 0, 2], async (world) => {
    const seen = [];
    for (const [seed, ranks] of layouts.entries()) {
      const group = await world.newGroup(ranks);
      if (!group) continue;
      const checked = await runRandomSequence(group, seed, 60);
      seen.push({ seed, backend: group.backend, checked, ...reduceRandom(group) });
    }
    await world.barrier();
    return seen;
  });
  for (const [seed, ranks] of layouts.entries()) {
    const members = results.flat().filter((each) => each.seed === seed);
    expect(members).toMatchObject(ranks.map(() => ({ backend: "hierarchical", digest: members[0]!.digest })));
    expect(Math.min(...members.map(({ checked }) => checked))).toBeGreaterThanOrEqual(60);
    expect(Math.max(...members.map(({ error }) => error))).toBeLessThan(1);
  }
});

test("on two hosts of two ranks, DDP ends with the weights of one process, and objects and errors reach all", async () => {
  const results = await onHosts([0, 0, 1, 1], async (group) => {
    const { rank } = group;
    await runRandomSequence(group, 9, 60);
    const splits = await thrownBy(() =>
      group.allToAll(new Uint8Array(4), new Uint8Array(4), rank === 3 ? { inputSplits: [4, 0, 0, 0] } : {}),
    );
    const model = new DistributedDataParallel(mlp(rank));
    const weights = train(model, (step) => lossOn(model, step, 4 * rank, 4).backward());
    return { weights, splits, objects: await group.allGatherObject("x".repeat(rank)) };
  });
  const alone = mlp(0);
  const expected = train(alone, (step) => lossOn(alone, step, 0, 16).backward());
  for (const { weights, splits, objects } of results) {
    expect(weights.sub(expected).abs().max().item()).toBeLessThan(1e-5);
    expect(weights.equal(results[0]!.weights)).toBe(true);
    expect(splits).toMatch(/^ERR_COLLECTIVE_MISMATCH.*rank 3 sends 4/);
    expect(objects).toEqual(["", "x", "xx", "xxx"]);
  }
});

function startTwoByTwo(script: string) {
  return startRanks(4, `process.env.GROUP_RANK = rank >> 1; ${script}`, { LOCAL_WORLD_SIZE: "2" });
}

test("a rank that stays away is a timeout that names it, and one that is killed in mid-collective ends all", async () => {
  const ranks = await startTwoByTwo(
    `const world = await initProcessGroup();
     const watched = await world.newGroup(world.ranks);
     let hasty;
     do hasty = await world.newGroup(world.ranks, { timeoutMs: 2000 }).catch(() => undefined);
     while ((await world.allGatherObject(!hasty)).includes(true));
     if (rank !== 3) await Promise.all([
       hasty.allReduce(new Float32Array(4)).catch(sayError),
       watched.monitoredBarrier({ timeoutMs: 3000 }).catch(({ message }) => message),
     ]).then(([, barrier]) => say({ barrier }));

     const data = new Float32Array(4 << 20);
     try {
       for (let step = 0; ; step++) {
         await world.allReduce(data);
         if (step === 1 && rank === 2) setTimeout(() => process.kill(process.pid, "SIGKILL"), 5);
       }
     } catch (error) {
       sayError(error);
     }
     await sleep(100_000);`,
  );
  const timeouts = await Promise.all(ranks.slice(0, 3).map((rank) => rank.next()));
  // The first to time out leaves, and those that are still waiting lose it.
  for (const { code } of timeouts) expect(["ERR_TIMEOUT", "ERR_PEER_LOST"]).toContain(code);
  expect(timeouts[2]!.message).toMatch(
    /^Timed out after 2000 ms waiting for rank 3 in allReduce \(sum\) of 4/,
  );
  const barriers = await Promise.all(ranks.slice(0, 3).map((rank) => rank.next()));
  expect(barriers[0]!.barrier).toMatch(/Ranks 3 failed to pass/);

  const losses = await Promise.all([0, 1, 3].map((rank) => ranks[rank]!.next()));
  expect(losses.map(({ code }) => code)).toEqual(Array(3).fill("ERR_PEER_LOST"));
  expect(losses[2]!.message).toContain("rank 2 exited or was killed");
});

requires(canMakeHosts, "root for network namespaces")("on a network", () => {
  const { hosts } = useNetwork(2);

  test("the launcher's ranks send the data between hosts once, and use Gloo where they cannot share memory", async () => {
    const source = `
      import { readFileSync } from "node:fs";
      import { initProcessGroup } from ${JSON.stringify(cli.replace("cli/main.js", "distributed/index.js"))};
      const group = await initProcessGroup();
      const sent = () => Number(readFileSync("/sys/class/net/wire/statistics/tx_bytes", "utf8"));
      const data = new Float32Array(1 << 20).fill(1);
      const before = sent();
      await group.barrier();
      await group.allReduce(data);
      await group.barrier();
      console.log(group.backend, data.at(-1), ((sent() - before) / data.byteLength).toFixed(0));`;
    const run = async (...wrapper: string[]) => {
      const nodes = hosts.map((host, node) => {
        const flags = [
          "--nnodes=2",
          `--node-rank=${node}`,
          "--nproc-per-node=2",
          `--master-addr=${hosts[0]!.address}`,
        ];
        return host.spawn([process.execPath, cli, "run", ...flags, ...wrapper, host.write("sum.mjs", source)])
          .done;
      });
      const outcomes = await Promise.all(nodes);
      expect(outcomes).toMatchObject([{ code: 0 }, { code: 0 }]);
      return outcomes
        .flatMap(({ stdout }) => stdout.trim().split("\n"))
        .map((line) => line.replace(/^.*\] /, ""));
    };
    expect(await run()).toEqual(Array(4).fill("hierarchical 4 1"));

    // Ranks in containers of their own, which have the host's name but do not see each other's processes.
    const contained = ["unshare", "--pid", "--fork", "--mount-proc", "env", "TORCH_DISTRIBUTOR_ALL_NODE=1"];
    expect(await run("--no-python", ...contained, process.execPath)).toEqual(Array(4).fill("gloo 4 2"));
  });
});
