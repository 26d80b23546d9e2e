import { expect, test, vi } from "vitest";
import { getContext, pytorch } from "torch-distributor";
import { collect, quiet, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();

test("a wrapper gets each process's place and entry, and decides its command", async () => {
  const command = vi.fn((place, entry) => ({
    argv: ["env", ...entry.argv],
    env: { TASK: `task ${place.rank}` },
  }));
  const values = await quiet({ framework: { name: "mine", command } }).runAll(() => [
    process.env.TASK,
    process.env.MASTER_PORT,
    getContext().rank,
  ]);
  expect(values).toEqual([
    ["task 0", undefined, 0],
    ["task 1", undefined, 1],
  ]);
  const [place, entry] = command.mock.calls[1];
  expect(place).toMatchObject({
    rank: 1,
    worldSize: 2,
    masterAddr: "127.0.0.1",
    masterPort: expect.any(Number),
  });
  expect(place.peers).toEqual([0, 1].map((rank) => ({ rank, role: "default", address: "127.0.0.1" })));
  expect(entry.argv.slice(-1 - entry.args.length)).toEqual([entry.path, ...entry.args]);
});

test("a wrapper can build on pytorch(), and ranks are not told that all are Node if one is not", async () => {
  vi.stubEnv("TORCH_DISTRIBUTOR_ALL_NODE", "1");
  const framework = {
    name: "mixed",
    command: (place, entry) => ({
      ...pytorch().command(place, entry),
      ...(place.rank === 1 && { argv: ["true"] }),
    }),
  };
  const distributor = quiet({ framework });
  const logs = collect(distributor, "log");
  await distributor.run(
    sandbox.write("a.js", "console.log(process.env.WORLD_SIZE, process.env.TORCH_DISTRIBUTOR_ALL_NODE)"),
  );
  expect(logs.map(({ line }) => line)).toEqual(["2 undefined"]);
});

test.each([
  [() => undefined, /argv from the framework wrapper "mine"/],
  [() => ({ argv: "node train.js" }), /an array of strings/],
  [() => ({ argv: ["true"], env: { N: 1 } }), /N in the env from the framework wrapper "mine"/],
])("a bad command is refused (%#)", async (command, message) => {
  await expect(
    quiet({ framework: { name: "mine", command } }).run(sandbox.write("a.js", "")),
  ).rejects.toThrow(message);
});
