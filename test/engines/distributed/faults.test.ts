import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { hostBackends } from "../../distributed/helpers/ranks.js";
import { type Rank, startRanks } from "../../distributed/helpers/unsupervised.js";

/** All-reduces until it fails, then stays alive, so that no rank learns of the fault from another's exit. */
const busyLoop = `
  const data = new Float32Array(4 << 20);
  try {
    for (let step = 0; ; step++) {
      rank === 0 ? group.allReduceSync(data) : await group.allReduce(data);
      if (step === 1) say({});
    }
  } catch (error) {
    sayError(error);
    await group.barrier().catch(sayError);
    await sleep(100_000);
  }`;

/** The files that a process has mapped as shared, writable memory. */
function sharedFilesOf({ process: { pid } }: Rank): string[] {
  const maps = readFileSync(`/proc/${pid}/maps`, "utf8");
  return [...maps.matchAll(/ rw-s [^/\n]*(\/.*)/g)].map(([, path]) => path!);
}

describe.each(hostBackends)("%s", (backend) => {
  test("a rank killed in mid-collective is named by the others, long before the timeout", async () => {
    const ranks = await startRanks(
      3,
      `const group = await initProcessGroup({ backend: "${backend}" }); ${busyLoop}`,
    );
    await Promise.all(ranks.map((rank) => rank.next()));
    // All that they share is one file with no name, so a killed rank has nothing to leave behind.
    const shared = sharedFilesOf(ranks[2]!);
    expect(shared).toEqual([expect.stringMatching(/^\/memfd:torch-distributor-\d+ \(deleted\)$/)]);
    expect(ranks.map(sharedFilesOf)).toEqual([shared, shared, shared]);
    ranks[2]!.process.kill("SIGKILL");

    for (const survivor of ranks.slice(0, 2)) {
      const lost = { code: "ERR_PEER_LOST", message: expect.stringContaining("rank 2 exited or was killed") };
      expect(await survivor.next()).toMatchObject(lost);
      expect(await survivor.next()).toMatchObject(lost);
    }
  });

  test("a rank stopped in mid-collective times the others out", async () => {
    // Only the wait for the stopped rank may use up the short timeout. So connecting is tried until it has worked
    // on every rank, and rank 1 stops itself in the first collective after that.
    const ranks = await startRanks(
      3,
      `const world = await initProcessGroup({ backend: "${backend}" });
       const data = new Float32Array(4 << 20).fill(1);
       let group;
       do group = await world.newGroup(world.ranks, { timeoutMs: 3000 }).catch(() => undefined);
       while ((await world.allGatherObject(!group)).includes(true));
       const first = group.allReduce(data);
       if (rank === 1) process.kill(process.pid, "SIGSTOP");
       await first.then(() => group.allReduce(data)).catch(sayError);
       await sleep(100_000);`,
    );

    const errors = [await ranks[0]!.next(), await ranks[2]!.next()];
    expect(errors.map(({ code }) => code)).toContain("ERR_TIMEOUT");
    // Once Gloo has the data, it cannot say whom it waits for.
    for (const { message } of errors)
      expect(message).toMatch(backend === "shm" ? /waiting for rank 1/ : /Timed out/);
  });

  test("a timeout names the rank that stayed away, and a receive the rank that exited", async () => {
    const ranks = await startRanks(
      3,
      `const group = await initProcessGroup({ backend: "${backend}" });
       const pair = await group.newGroup([0, 1]);
       await group.barrier();
       if (rank === 2) await sleep(100_000);
       await group.monitoredBarrier({ timeoutMs: 500 }).catch(sayError);
       if (rank === 0) await pair.recv(new Uint8Array(1), 1).catch(sayError);`,
    );

    for (const rank of ranks.slice(0, 2)) {
      expect((await rank.next()).message).toContain("after 500 ms waiting for rank 2 in monitoredBarrier");
    }
    expect(await ranks[0]!.next()).toMatchObject({
      code: "ERR_PEER_LOST",
      message: expect.stringContaining("rank 1"),
    });
  });
});

test.each(["1", ""])("a rank that never comes is named (all Node: %j)", async (allNode) => {
  const script = `await initProcessGroup({ timeoutMs: 1500 }).catch(sayError);`;
  const [first] = await startRanks(2, script, { TORCH_DISTRIBUTOR_ALL_NODE: allNode }, 1);
  expect((await first!.next()).message).toContain("waiting for rank 1 to join the process group");
});

test("a missing store is named with its address", async () => {
  const [only] = await startRanks(
    2,
    `await initProcessGroup({ rank: 1, timeoutMs: 200 }).catch(sayError);`,
    {},
    1,
  );
  expect((await only!.next()).message).toMatch(
    /the store at 127.0.0.1:\d+, which rank 0 or its launcher serves: .*ECONNREFUSED/,
  );
});

test("a subgroup does not wait for a member that has died", async () => {
  const [first] = await startRanks(
    2,
    `const group = await initProcessGroup();
     if (rank === 1) process.kill(process.pid, "SIGKILL");
     await group.newGroup([0, 1]).catch(sayError);`,
  );
  expect((await first!.next()).message).toContain("rank 1 exited or was killed");
});

test("unchecked Gloo reports a lost peer as one", async () => {
  const [first] = await startRanks(
    2,
    `const group = await initProcessGroup();
     await group.barrier();
     if (rank === 1) process.kill(process.pid, "SIGKILL");
     await group.allReduce(new Float32Array(4)).catch(sayError);`,
    { TORCH_DISTRIBUTOR_ALL_NODE: "" },
  );
  expect((await first!.next()).code).toBe("ERR_PEER_LOST");
});
