import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { parseHostfile } from "#lib/jobs/clusters/mpi/hostfile.js";
import { fill, ranksOnSlots, spread, sumOf } from "#lib/jobs/clusters/slots.js";
import { countHosts, parseJob } from "#lib/jobs/clusters/slurm/allocation.js";
import { planSlots } from "#lib/tune/running/slots.js";

afterEach(() => vi.unstubAllEnvs());

test.each([
  [{}, fill, [4, 2, 2]],
  [{ numNodes: 2 }, fill, [4, 2]],
  [{ processesPerNode: 3 }, fill, [3, 3, 3]],
  [{ numProcesses: 5, processesPerNode: 3 }, fill, [3, 2]],
  [{ numProcesses: 5 }, fill, [4, 1]],
  [{ numProcesses: 5 }, spread, [2, 2, 1]],
  [{ numProcesses: 2 }, spread, [1, 1]],
  [{ numProcesses: 8 }, spread, [4, 2, 2]],
])("%j on slots of 4, 2 and 2", (stated, divide, nodes) => {
  expect(ranksOnSlots(stated, [4, 2, 2], divide, "it")).toEqual(nodes);
});

test("a job that does not fit is refused", () => {
  expect(() => ranksOnSlots({ numProcesses: 9 }, [4, 4], fill, "it")).toThrow(
    "9 processes, but it has 8 slots",
  );
  expect(() => ranksOnSlots({ numNodes: 3 }, [4, 4], fill, "it")).toThrow("needs 3 nodes, but it has 2");
});

test("a sweep's trial states its one rank, and so does not take a whole allocation", async () => {
  expect(await planSlots({ localMode: false }, 1, 1)).toEqual([{ localMode: false, numProcesses: 1 }]);
});

test("a hostfile gives the same slots however it is written", () => {
  const lines = [
    (host, slots) => `${host} slots=${slots}`,
    (host, slots) => `  ${host}\tSLOTS = ${slots} max_slots=99 # slots=7`,
    (host, slots) => `${host}:${slots}`,
    (host, slots) => Array(slots).fill(host).join("\n"),
  ];
  const hosts = fc.array(fc.tuple(fc.integer({ min: 1, max: 9 }), fc.constantFrom(...lines)));
  const property = fc.property(hosts, fc.constantFrom("\n", "\r\n", "\r", "\n\n# spare\n"), (given, end) => {
    const text = given.map(([slots, line], index) => line(`me@node-${index}.lab`, slots)).join(end);
    expect([...(parseHostfile(text) as Map<string, number>)]).toEqual(
      given.map(([slots], index) => [`me@node-${index}.lab`, slots]),
    );
  });
  fc.assert(property, { seed: 1 });
});

test.each(["a slots=2 port=2222", "-oProxyCommand=x", "a slots=two"])("%j is left to mpirun", (line) => {
  expect(parseHostfile(`b\n${line}\n`)).toEqual({ otherLine: line });
});

test("a list of Slurm's hosts is counted", () => {
  expect(countHosts("rack[1-2]n[01-03],login")).toBe(7);
  const groups = fc.array(fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1 }), { minLength: 1 });
  const range = (size: number) => (size === 1 ? "007" : `008-0${7 + size}`);
  const property = fc.property(groups, (sizes) => {
    const list = sizes.map((group) => `gpu-a[${group.map(range).join()}]`).join();
    expect(countHosts(list)).toBe(sumOf(sizes.flat()));
  });
  fc.assert(property, { seed: 1 });
});

// Real Slurm 22.05 is in test/engines. These lines have the spelling of later versions, and hardware that we lack.
test.each(["gres/gpu:2,gres/scratch:100G", "gres:scratch:100G,gres:gpu:a100:2"])(
  "a job with %s is read",
  (tres) => {
    vi.stubEnv("SLURM_TASKS_PER_NODE", "64(x3)");
    const text = `JobId=7 JobName=Nodes=x
   NumNodes=3 NumCPUs=192 NumTasks=3 CPUs/Task=1 ReqB:S:C:T=0:0:*:*
   JOB_GRES=gpu:7
     Nodes=a[1,5] CPU_IDs=0-63 Mem=1000 GRES=gpu:2(IDX:0,3),scratch(CNT:107374182400)
     Nodes=b CPU_IDs=0-63 Mem=1000 GRES=gpu:1g.5gb:2(IDX:0-1),gpu:3g.20gb:1(IDX:2),gpumem:9(CNT:9)
   TresPerNode=${tres}

JobId=8 HetJobId=7
     Nodes=c CPU_IDs=0 Mem=1000 GRES=
`;
    expect(parseJob(text)).toEqual({ tasks: [1, 1, 1], gpus: [2, 2, 3], otherResources: ["scratch:100G"] });
  },
);
