import { initProcessGroup } from "torch-distributor/distributed";
import * as torch from "torch-distributor/torch";
import { describe, expect, test } from "vitest";
import { hostBackends, onRanks, thrownBy } from "../../distributed/helpers/ranks.js";
import { startRanks } from "../../distributed/helpers/unsupervised.js";

const floats = (count: number) => new Float32Array(count);

describe.each(hostBackends)("%s", (backend) => {
  test("ranks that disagree all learn what each passed, and the group goes on", async () => {
    const results = await onRanks(3, { backend }, async (group) => {
      const odd = group.rank === 1;
      const errors = [
        await thrownBy(() => group.allReduce(floats(odd ? 400_000 : 4))),
        await thrownBy(() => group.allReduceSync(odd ? new Int32Array(4) : floats(4))),
        await thrownBy(() => (odd ? group.broadcast(floats(4), 0) : group.allReduce(floats(4)))),
        await thrownBy(() => group.allReduce(floats(0), { op: odd ? "max" : "sum" })),
        await thrownBy(() => group.broadcast(floats(4), odd ? 1 : 0)),
        await thrownBy(() => (odd ? group.allGatherObject(1) : group.barrier())),
        await thrownBy(() => group.allToAll(floats(3), floats(3), odd ? { inputSplits: [2, 1, 0] } : {})),
      ];
      const count = Int32Array.of(1);
      await group.allReduce(count);
      return { errors, count: count[0] };
    });

    expect(results).toEqual(Array(3).fill({ errors: results[0]!.errors, count: 3 }));
    expect(results[0]!.errors).toEqual(
      [
        "ranks 0 and 2 called allReduce (sum) of 4 float32; rank 1 called allReduce (sum) of 400000 float32",
        "rank 1 called allReduce (sum) of 4 int32",
        "rank 1 called broadcast of 4 float32 from rank 0",
        "rank 1 called allReduce (max) of 0 float32",
        "from rank 0; rank 1 called broadcast of 4 float32 from rank 1",
        "called barrier; rank 1 called allGatherObject",
        "rank 1 sends 2 elements to rank 0, which expects 1",
      ].map((text) => expect.stringContaining(text)),
    );
    expect(results[0]!.errors.every((error) => error.startsWith("ERR_COLLECTIVE_MISMATCH"))).toBe(true);
  });

  test("bad arguments are refused before anything is sent", async () => {
    const [errors, receiver] = await onRanks(2, { backend }, async (group) => {
      if (group.rank === 1) {
        const buffer = floats(4);
        const misfit = await thrownBy(() => group.recv(buffer, 0));
        await group.recv(buffer, 0);
        return { misfit, next: buffer.join() };
      }
      const detached = floats(4);
      structuredClone(detached.buffer, { transfer: [detached.buffer] });
      const disposed = torch.ones([1]);
      disposed.dispose();
      const resizable = new Uint8Array(Reflect.construct(ArrayBuffer, [4, { maxByteLength: 8 }]));
      const misuses = {
        plainArray: () => group.allReduce([1] as never),
        detached: () => group.allReduce(detached),
        disposed: () => group.allReduceSync(disposed),
        resizable: () => group.allReduce(resizable),
        expanded: () => group.allReduce(torch.ones([1]).expand([4])),
        sparse: () => group.allReduce(torch.ops.aten.toSparse!(torch.ones([1])) as never),
        avgOfIntegers: () => group.allReduce(new Int32Array(1), { op: "avg" }),
        bitsOfFloats: () => group.reduceSync(floats(1), 0, { op: "bxor" }),
        unknownOp: () => group.allReduce(floats(1), { op: "mean" as never }),
        unknownOption: () => group.allReduce(floats(1), { opp: "sum" } as never),
        outOfRange: () => group.broadcast(floats(1), 2),
        toItself: () => group.send(floats(1), 0),
        shortOutput: () => group.allGather(floats(3), floats(2)),
        twoDtypes: () => group.reduceScatter(floats(1), new Int32Array(2)),
        noOutput: () => group.gather(null, floats(1), 0),
        badSplits: () => group.allToAll(floats(2), floats(2), { inputSplits: [3, -1] }),
        repeatedRank: () => group.newGroup([0, 0]),
        secondGroup: () => initProcessGroup(),
      };
      const thrown: Record<string, string> = {};
      for (const [name, misuse] of Object.entries(misuses)) thrown[name] = await thrownBy(misuse);
      await group.send(floats(100_000), 1);
      await group.send(floats(4).fill(7), 1);
      await group.destroy();
      return { ...thrown, destroyed: await thrownBy(() => group.barrierSync()) };
    });

    const patterns = {
      plainArray: /^TypeError: .*a Tensor or a typed array/,
      detached: /^TypeError: .*detached/,
      disposed: /^TypeError: .*disposed/,
      resizable: /^TypeError: .*resizable/,
      expanded: /^TypeError: .*expanded tensor/,
      sparse: /^TypeError: .*dense tensors/,
      avgOfIntegers: /^TypeError: The reduction "avg" is not defined for int32/,
      bitsOfFloats: /^TypeError: The reduction "bxor" is not defined for float32/,
      unknownOp: /^TypeError: Expected op to be one of "sum"/,
      unknownOption: /^TypeError: .*Did you mean "op"/,
      outOfRange: /^RangeError: Expected src to be a rank of this group \(0, 1\), but received 2/,
      toItself: /^RangeError: Expected dst to be another rank/,
      shortOutput: /^RangeError: Expected allGather's output to have 4 elements/,
      twoDtypes: /^TypeError: .*float32 and int32/,
      noOutput: /^TypeError: Expected output to be a Tensor/,
      badSplits: /^RangeError: Expected inputSplits to be 2 sizes/,
      repeatedRank: /^TypeError: .*different ranks/,
      secondGroup: /already has a group/,
      destroyed: /^ERR_GROUP_CLOSED: .*has been destroyed/,
    };
    expect(errors).toEqual(
      Object.fromEntries(
        Object.entries(patterns).map(([name, pattern]) => [name, expect.stringMatching(pattern)]),
      ),
    );
    expect(receiver).toEqual({
      misfit: expect.stringMatching(/rank 0 called send of 100000 float32.*rank 1 called recv of 4 float32/),
      next: "7,7,7,7",
    });
  });
});

test("Gloo compares signatures by itself when the ranks may be on several hosts", async () => {
  const script = `
    const group = await initProcessGroup({ checkCollectives: true });
    await group.allReduce(new Float32Array(4 + rank)).catch(sayError);`;
  // Each rank's segment is out of the other's reach, as it would be on another host.
  const hideSegments = `
    const { addon } = await import("#lib/addon/addon.js");
    const { advanceHandshake } = addon;
    if (rank === 1) addon.advanceHandshake = (handshake, store, prefix, callback) =>
      addon.storeGet(store, prefix + "/proposal", (_, proposal) => {
        addon.storeSet(store, prefix + "/proposal", Buffer.from(proposal + "-elsewhere"), () => {});
        advanceHandshake(handshake, store, prefix, callback);
      });`;
  const ranks = await startRanks(2, hideSegments + script, { LOCAL_WORLD_SIZE: "1" });
  for (const rank of ranks)
    expect((await rank.next()).message).toContain("rank 1 called allReduce (sum) of 5");

  const fallback = `
    await initProcessGroup({ backend: "shm" }).catch(sayError);
    say({ backend: (await initProcessGroup()).backend });`;
  for (const rank of await startRanks(2, hideSegments + fallback)) {
    expect((await rank.next()).message).toMatch(/needs all ranks on one host, but on rank 1, .* Use "gloo"/);
    expect(await rank.next()).toEqual({ backend: "gloo" });
  }
});

test("ranks that ask for different backends are told so", async () => {
  const ranks = await startRanks(
    2,
    `await initProcessGroup({ backend: rank ? "gloo" : "shm" }).catch(sayError);`,
  );
  for (const rank of ranks) {
    expect((await rank.next()).message).toContain(
      "rank 0 asked for 2 ranks on shm; rank 1 asked for 2 ranks on gloo",
    );
  }
});

test.skipIf(torch.cuda.isAvailable())("nccl without CUDA says how to get it", async () => {
  await expect(initProcessGroup({ backend: "nccl" })).rejects.toThrow("torch-distributor setup --cuda");
});

test.each([
  [{ backend: "mpi" }, 'one of "auto", "shm", "gloo", "nccl"'],
  [{ timeout: 5 }, 'Did you mean "timeoutMs"?'],
  [{ rank: 2, worldSize: 2 }, "rank to be an integer from 0 to 1"],
  [{ worldSize: 2 }, "MASTER_ADDR is not set"],
  [{ store: {} }, "a TCPStore, FileStore"],
])("initProcessGroup(%j) is refused", async (options, message) => {
  await expect(initProcessGroup(options as never)).rejects.toThrow(message);
});
