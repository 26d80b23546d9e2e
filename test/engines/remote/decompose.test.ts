import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { decomposeGraph } from "torch-distributor/remote";
import { cli, packageRoot } from "../../helpers/sandbox.js";
import { canMakeSmallDisk, withSmallDisk } from "../../helpers/small-disk.js";
import { useNetwork } from "../helpers/network.js";
import { hasPython, python, requires } from "../helpers/python.js";
import { canServe, useServer } from "./helpers/server.js";

const range = (length) => Array.from({ length }, (_, index) => index);
const sizes = (pieces) => pieces.map(({ numOperations }) => numOperations);

requires(hasPython, "Python with PyTorch")("decomposing a graph", () => {
  let folder;
  /** By the graphs that torch.compile captured. */
  let numOperations;
  const path = (...names) => join(folder, ...names);
  const read = (...names) => fs.readFileSync(path(...names), "utf8");

  function runPython(script, ...args) {
    const file = fileURLToPath(new URL(`helpers/${script}`, import.meta.url));
    const env = { ...process.env, PYTHONPATH: join(packageRoot, "python") };
    return JSON.parse(
      execFileSync(python, ["-B", file, ...args], { cwd: folder, env, encoding: "utf8", stdio: "pipe" }),
    );
  }
  /** For each named case, its pieces or its error. */
  const splitMany = (cases) =>
    runPython(
      "split_many.py",
      JSON.stringify(Object.entries(cases).map(([output, each]) => ({ output, ...each }))),
    );

  function interfaceOf(...names) {
    const code = read(...names, "model.py");
    return {
      takes: Array.from(code.matchAll(/(\w+) ?: torch\./g), ([, name]) => name),
      gives: /return \((.*)\)/.exec(code)[1].match(/[^\s,]+/g) ?? [],
    };
  }

  /** A sample with one argument, `x`. */
  function writeSample(name, lines, files = {}) {
    const body = lines.map((line) => `        ${line}\n`).join("");
    const all = {
      "model.py": `import math, torch\nclass GraphModule(torch.nn.Module):\n    def forward(self, x):\n${body}`,
      "weight_meta.py": 'class X:\n    name = "x"\n    shape = [2, 3]\n    mean = 0.0\n    std = 1.0\n',
      ...files,
    };
    fs.mkdirSync(path("samples", name));
    for (const [file, text] of Object.entries(all)) fs.writeFileSync(path("samples", name, file), text);
    return { sample: `samples/${name}`, positions: [1] };
  }

  beforeAll(() => {
    folder = fs.mkdtempSync(join(tmpdir(), "samples-"));
    numOperations = runPython("make_samples.py", "samples");
  }, 300_000);
  afterAll(() => fs.rmSync(folder, { recursive: true, force: true }));

  requires(canServe, "openssl and root")("on a server, over TLS", () => {
    const network = useNetwork(1);
    const { driver } = network;
    const server = useServer(network);

    function decompose(positions) {
      const flags = `--model-path resnet18 --output-dir out --split-positions ${positions} --group-head-and-tail
        --use-all-inputs --machine host0 --port 50052 --token-file token --ca cert.pem --python ${python}`;
      return driver.spawn([process.execPath, cli, "decompose", ...flags.split(/\s+/)]).done;
    }

    test("ResNet-18 at 8 and 16 comes back as pieces of 8, 8 and 53 operations, which a bad position leaves alone", async () => {
      const running = await server.start();
      fs.cpSync(path("samples/resnet18"), driver.path("resnet18"), { recursive: true });
      const { code, stdout, stderr } = await decompose("8,16");
      expect([code, stderr]).toEqual([0, ""]);
      expect(stdout).toContain("out/resnet18/_decomposed/resnet18_2: operations 53 (16 to 69)");
      await running.saw("job 1 from 10.77.0.100 ended");

      expect(await decompose("8,70")).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/position 70 is past the end: the graph has 69 operations/),
      });
      const names = range(3).map((index) => `resnet18_${index}`);
      expect(fs.readdirSync(driver.path("out/resnet18"))).toEqual(["_decomposed"]);
      expect(fs.readdirSync(driver.path("out/resnet18/_decomposed"))).toEqual(names);
      const pieces = runPython(
        "load_samples.py",
        ...names.map((name) => driver.path("out/resnet18/_decomposed", name)),
      );
      const activation = [1, 64, 56, 56];
      expect(pieces).toMatchObject([
        { operations: 8, outputs: [activation, activation], devices: ["cuda:0"] },
        { operations: 8, outputs: [activation, activation], devices: ["cuda:0"] },
        { operations: 53, outputs: [[1, 1000]], devices: ["cuda:0"] },
      ]);
      const original = interfaceOf("samples/resnet18").takes.map((name) => name.toLowerCase());
      expect(pieces[0].arguments).toEqual(original);
    }, 300_000);
  });

  test("decomposeGraph splits here, again into the same place, and a piece once more", async () => {
    const options = { outputDir: path("here"), pythonPath: python, groupHeadAndTail: true };
    const whole = { ...options, modelPath: path("samples/resnet18") };
    fs.mkdirSync(path("here/resnet18/_decomposed/resnet18_9"), { recursive: true });
    const { pieces } = await decomposeGraph({ ...whole, splitPositions: [8, 16], groupHeadAndTail: false });
    expect(pieces).toEqual([
      {
        path: path("here/resnet18/_decomposed/resnet18_0"),
        start: 8,
        end: 16,
        numOperations: 8,
        numInputs: 16,
        numOutputs: 2,
      },
    ]);
    expect(fs.readdirSync(path("here/resnet18/_decomposed"))).toEqual(["resnet18_0"]);
    expect(fs.readdirSync(pieces[0].path).join(" ")).toBe(
      "graph_net.json input_meta.py input_tensor_constraints.py model.py weight_meta.py",
    );
    const again = await decomposeGraph({ ...options, modelPath: pieces[0].path, splitPositions: [3] });
    expect(sizes(again.pieces)).toEqual([3, 5]);
  }, 300_000);

  describe("at every position of a graph with tuples, sizes, views and random numbers", () => {
    let outcomes;
    beforeAll(() => {
      const each = { sample: "samples/medley", positions: range(numOperations.medley) };
      const styles = { plain: each, chain: { ...each, chain: true } };
      const again = Object.keys(styles).flatMap((style) =>
        each.positions.map((index) => [
          `again/${style}/${index}`,
          { sample: `${style}/piece_${index}`, positions: [0] },
        ]),
      );
      const resnet = { sample: "samples/resnet18", positions: [8, 16, 32], chain: true };
      outcomes = splitMany({ ...styles, ...Object.fromEntries(again), resnet });
    }, 300_000);

    test("each piece is one of the captured graph's operations, and a sample that runs and splits by itself", () => {
      const ones = range(numOperations.medley).map(() => ({ numOperations: 1 }));
      for (const style of ["plain", "chain"]) {
        expect(outcomes[style]).toMatchObject(ones);
        expect(ones.flatMap((_, index) => outcomes[`again/${style}/${index}`])).toMatchObject(ones);
      }
    });

    test("pieces keep the mark for CUDA, a size is a SymInt, and a tuple crosses in parts", () => {
      expect(read("plain/piece_1/model.py")).toMatch(/: torch.SymInt,[^]*arange\(.*type='cuda', index=0/);
      expect(read("plain/piece_2/weight_meta.py")).toMatch(/"torch.int64"\n +device = "cuda:0"/);
      expect(interfaceOf("plain/piece_11").gives).toEqual(["chunk[0]", "chunk[1]"]);
      expect(interfaceOf("plain/piece_12").takes).toEqual(["chunk_part_0", "chunk_part_1"]);
    });

    test("in chain style, each piece returns exactly the next one's arguments", () => {
      expect(sizes(outcomes.resnet)).toEqual([8, 8, 16, 37]);
      for (const name of ["resnet", "chain"]) {
        const pieces = outcomes[name].map((piece) => interfaceOf(name, piece.name));
        const gives = pieces.map(({ gives }) => gives.map((value) => value.replace(/\[(\d)\]/, "_part_$1")));
        expect(gives.slice(0, -1)).toEqual(pieces.slice(1).map(({ takes }) => takes));
        expect(gives.at(-1)).toHaveLength(
          interfaceOf(name === "chain" ? "samples/medley" : "samples/resnet18").gives.length,
        );
      }
    });
  });

  test("pieces that take complex tensors, or numbers that must be numbers, run as GraphNet runs them", () => {
    const complex = [
      "wide = x.repeat(8, 8)",
      "big = torch.fft.fft(wide)",
      "small = big[0, :2] / 0",
      "return (small.abs(),)",
    ];
    const numbers = [
      "n = x.size(0)",
      "fine = n >= 0",
      "check = torch.ops.aten._assert_scalar.default(fine, 'no rows')",
      "y = x + n",
      "return (y,)",
    ];
    const { sample } = writeSample("numbers", numbers);
    const outcomes = splitMany({
      complex: { ...writeSample("complex", complex), positions: [2, 4] },
      bool: { sample, positions: [2] },
      int: { sample, positions: [1] },
      twice: { sample: "bool/piece_1", positions: [1] },
    });
    expect([outcomes.bool, outcomes.int, outcomes.twice].map(sizes)).toEqual([
      [2, 2],
      [1, 3],
      [1, 1],
    ]);
    const pieces = ["complex/piece_1", "complex/piece_2", "bool/piece_1", "int/piece_1"];
    expect(runPython("run_on_tensors.py", ...pieces)).toEqual([[[2]], [[2]], [[2, 3]], [[2, 3]]]);
  }, 300_000);

  test("a cut inside a vmap or across a sparse tensor is refused, and ranges leave gaps", () => {
    const { sample } = writeSample("vmap", [
      "y = x + 1",
      "level = torch._functorch.predispatch._vmap_increment_nesting(2, 'error')",
      "row = torch._functorch.predispatch._add_batch_dim(y, 0, 1)",
      "twice = row * 2",
      "rows = torch._functorch.predispatch._remove_batch_dim(twice, 1, 2, 0)",
      "done = torch._functorch.predispatch._vmap_decrement_nesting()",
      "z = rows - 1",
      "w = z * z",
      "return (w,)",
    ]);
    const ranged = (ranges, more = {}) => ({ sample, positions: [], ranges, ...more });
    const outcomes = splitMany({
      opened: { sample, positions: [2] },
      batched: { sample, positions: [4] },
      sparse: writeSample("sparse", ["s = x.to_sparse()", "d = s.to_dense()", "return (d,)"]),
      gaps: ranged([
        [0, 1],
        [6, -1],
      ]),
      chained: ranged(
        [
          [0, 1],
          [6, -1],
        ],
        { chain: true, group: false },
      ),
      overlapping: ranged([
        [0, 6],
        [1, 7],
      ]),
      long: ranged([[0, 9]]),
    });
    expect(outcomes).toMatchObject({
      opened: expect.stringMatching(/^The cut at 2 lies inside a vmap.*such as 1 or 6/),
      batched: expect.stringMatching(/^The cut at 4 lies inside a vmap/),
      sparse: expect.stringMatching(
        /^The cut at 1 would pass on s, a tensor that weight_meta.py cannot describe/,
      ),
      gaps: [
        { start: 0, end: 1 },
        { start: 6, end: 7 },
      ],
      chained: [{ end: 1 }, { end: 6 }, { end: 7 }],
      overlapping: expect.stringMatching(/\[1, 7\] begins before the last one ends/),
      long: expect.stringMatching(/position 9 is past the end/),
    });
  }, 300_000);

  describe("the command", () => {
    beforeAll(() => void writeSample("three", ["a = x + 1", "b = a * 2", "c = b - 3", "return (c,)"]));
    const command = (...flags) => [
      process.execPath,
      cli,
      "decompose",
      "--model-path",
      "samples/three",
      ...flags,
    ];
    const run = ([program, ...args]) => spawnSync(program, args, { cwd: folder, encoding: "utf8" });

    function runWithConfig(output, custom_extractor_config, ...flags) {
      const config = {
        decorator_path: "extractor.py",
        decorator_config: { name: "net", custom_extractor_config },
      };
      const entry = `${python} -m graph_net.torch.remote_graph_decomposer_entry`;
      const base64 = Buffer.from(JSON.stringify(config)).toString("base64");
      return run(command("--decorator-config", base64, "--output-dir", output, "--rpc-cmd", entry, ...flags));
    }

    test("takes GraphNet's decorator config, and writes where GraphNet's does", () => {
      const first = runWithConfig("a", {
        output_dir: "/elsewhere",
        split_positions: [1, 512],
        filter_path: "f.py",
      });
      expect(first).toMatchObject({
        status: 0,
        stderr: expect.stringMatching(/filter_path is not supported/),
      });
      expect(fs.readdirSync(path("a/samples/net/_decomposed"))).toEqual(["net_0"]);
      expect(read("a/log_remote_graph_decomposer.txt")).toMatch(
        /512 is past the end[^]*net_0: operations 2 \(1 to 3\)/,
      );

      const config = {
        split_positions: [0, 1, 2, 3],
        subgraph_ranges: [
          [0, 1],
          [2, 3],
        ],
      };
      expect(runWithConfig("b", config).stdout).toMatch(/net_0: .*\(0 to 1\).*\n.*net_1: .*\(2 to 3\)/);

      expect(runWithConfig("c", { subgraph_ranges: [[0, 4]] }, "--remote-log-file", "my.log").status).toBe(1);
      expect(fs.readdirSync(path("c"))).toEqual(["my.log"]);
      expect(read("c/my.log")).toContain("position 4 is past the end");
    }, 300_000);

    requires(canMakeSmallDisk, "a mount namespace")("on a full disk", () => {
      test("says so in one message", () => {
        fs.mkdirSync(path("small"));
        const flags = ["--split-positions", "0,1,2,3", "--output-dir", "small", "--python", python];
        const { status, stderr } = run(withSmallDisk(path("small"), 8, command(...flags)).flat());
        expect([status, stderr]).toEqual([1, expect.stringMatching(/could not be written: .*No space left/)]);
        expect(stderr).not.toContain("Traceback");
      }, 300_000);
    });
  });

  test("reads samples as people write and save them, and says what is wrong with a broken one", () => {
    const good = [
      "y = x.cuda() + 1",
      "z = y.to('cuda:1') * math.sqrt(4.0)",
      "a, b = z.unbind()",
      "return a, b[0], None",
    ];
    const saved = writeSample("saved", good, { "graph_net.json": '\uFEFF{"framework": "torch"}\r\n' });
    for (const file of ["model.py", "weight_meta.py"].map((name) => path(saved.sample, name)))
      fs.writeFileSync(file, `\uFEFF${fs.readFileSync(file, "utf8").replaceAll("\n", "\r\n\r\n")}`);
    const autocast = [
      "state = torch.amp._enter_autocast('cpu')",
      "torch.amp._exit_autocast(state)",
      "return (x,)",
    ];

    const broken = {
      syntax: [["y = x +", "return (y,)"], /^model.py, line 4: SyntaxError/],
      shapes: [["y = x + 1", "z = y @ y", "return (z,)"], /^model.py, line 5: RuntimeError: .*shapes/],
      branch: [
        ["if x.sum() > 0: x = -x", "return (x,)"],
        /line 4: `if x.sum\(\) > 0:` is not the straight-line/,
      ],
      member: [["y = self.layer(x)", "return (y,)"], /`self` has no value in the graph/],
      endless: [["y = x + 1"], /must end by returning/],
      empty: [["return (x,)"], /has no operation/],
      context: [autocast, /cut at 1 would pass on state, of the type \w*autocast/i],
      classless: [good, /no class GraphModule/, { "model.py": "" }],
      unlisted: [good, /no class for the argument x/, { "weight_meta.py": "" }],
      misshapen: [
        good,
        /no tensor can be made for x/,
        { "weight_meta.py": 'class X:\n name="x"\n shape=[2]\n data=[1]' },
      ],
      paddle: [good, /is a paddle sample/, { "graph_net.json": '{"framework": "paddle"}' }],
    };
    const entries = Object.entries(broken);
    const outcomes = splitMany({
      saved: { ...saved, positions: range(8) },
      sabotaged: { ...saved, sabotage: ["+ 1", "+ 2"] },
      ...Object.fromEntries(
        entries.map(([name, [lines, , files]]) => [name, writeSample(name, lines, files)]),
      ),
    });
    expect(outcomes).toMatchObject({
      saved: range(8).map(() => ({ numOperations: 1 })),
      sabotaged: expect.stringContaining("do not give the model's output"),
      ...Object.fromEntries(entries.map(([name, [, message]]) => [name, expect.stringMatching(message)])),
    });
  }, 300_000);
});
