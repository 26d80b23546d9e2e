// The hosts here are the launcher's node numbers, on one machine. test/engines/distributed/ has hosts on a network.

import { expect, test } from "vitest";
import { startRanks } from "./helpers/unsupervised.js";

/** `hosts` has each rank's host. */
function startOn(hosts: number[], script: string) {
  const place = `process.env.GROUP_RANK = ${JSON.stringify(hosts)}[rank];`;
  return startRanks(hosts.length, place + script, { LOCAL_WORLD_SIZE: "1" });
}

test("a group across hosts reduces, reports a mismatch to all and goes on, and outlives no rank", async () => {
  const ranks = await startOn(
    [0, 1, 0, 1],
    `const group = await initProcessGroup();
     const subgroups = [];
     for (const members of [[0, 2], [0, 1], [1, 2, 3]]) subgroups.push((await group.newGroup(members))?.backend);
     say({ backend: group.backend, subgroups });
     await group.broadcast(new Float32Array(4), rank === 3 ? 3 : 2).catch(sayError);
     const data = Float32Array.from({ length: 100_003 }, (_, index) => index * rank);
     await group.allReduce(data, { op: "avg" });
     say({ right: data.every((value, index) => value === index * 1.5) });
     await group.barrier();
     if (rank === 2) process.kill(process.pid, "SIGKILL");
     await group.broadcast(data, 3).catch(sayError);
     await sleep(100_000);`,
  );
  const subgroups = [
    ["shm", "gloo", null],
    [null, "gloo", "hierarchical"],
    ["shm", null, "hierarchical"],
    [null, null, "hierarchical"],
  ];
  for (const [index, rank] of ranks.entries()) {
    expect(await rank.next()).toEqual({ backend: "hierarchical", subgroups: subgroups[index] });
    expect(await rank.next()).toMatchObject({
      code: "ERR_COLLECTIVE_MISMATCH",
      message: expect.stringMatching(/ranks 0, 1 and 2 called .* from rank 2; rank 3 called .* from rank 3/),
    });
    expect(await rank.next()).toEqual({ right: true });
  }
  const errors = await Promise.all([0, 1, 3].map((rank) => ranks[rank]!.next()));
  expect(errors.map(({ code }) => code)).toEqual(Array(3).fill("ERR_PEER_LOST"));
  expect(errors[0]!.message).toContain("rank 2 exited or was killed");
});
