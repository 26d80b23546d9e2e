import { execFileSync } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test, vi } from "vitest";
import { findProgram } from "#lib/support/system/programs.js";
import { cli, until, useSandbox } from "../../../helpers/sandbox.js";
import { hasPython, python, requires, torchrun } from "../../helpers/python.js";

const sandbox = useSandbox();
const libraries = ["TRANSFORMERS", "LIGHTNING"].map(
  (name) => process.env[`TORCH_DISTRIBUTOR_TEST_${name}_PATH`],
);
const script = (name) => join(import.meta.dirname, "scripts", name);
const launchers = {
  torchrun: (file) => [torchrun, "--standalone", "--nproc-per-node=2", file],
  command: (file) => [process.execPath, cli, "run", "--nproc-per-node=2", file],
  library: (file) => [
    process.execPath,
    sandbox.write(
      "driver.js",
      `import { TorchDistributor } from "torch-distributor";
       await new TorchDistributor({ numProcesses: 2 }).run(process.argv[2]);`,
    ),
    file,
  ],
};

/** The lines of a tmux pane after a command has ended in it. `interact` may read the pane and type into it meanwhile. */
async function finalScreen(argv, interact) {
  const env = {
    ...process.env,
    PYTHON_EXEC: python,
    PYTHONPATH: libraries.join(delimiter),
    PYTHONWARNINGS: "ignore",
    OMP_NUM_THREADS: "1",
    GLOO_SOCKET_IFNAME: "lo",
    HF_HUB_OFFLINE: "1",
    LANG: "C.UTF-8",
    NO_COLOR: undefined,
    TMUX: undefined,
  };
  const tmux = (...args) =>
    execFileSync("tmux", ["-S", "socket", "-f", "/dev/null", ...args], {
      cwd: sandbox.folder,
      env,
      encoding: "utf8",
    });
  const screen = () => tmux("capture-pane", "-p", "-J", "-S", "-");
  const shows = (text) =>
    vi.waitFor(() => expect(screen()).toContain(text), { timeout: 100_000, interval: 200 });
  tmux(
    "new-session",
    "-d",
    "-x",
    "150",
    "-y",
    "60",
    "sh",
    "-c",
    '"$@"; printf "\\nexit $?.\\n"; read _',
    "sh",
    ...argv,
  );
  try {
    await interact?.({ shows, type: (line) => tmux("send-keys", line, "Enter") });
    await shows("exit ");
    return screen()
      .split("\n")
      .map((line) => line.trimEnd())
      .filter(Boolean);
  } finally {
    tmux("kill-server");
    await until(() => expect(sandbox.processes()).toEqual([]));
    for (const name of readdirSync(sandbox.path("tmp")).filter((name) => name.startsWith("torchelastic")))
      rmSync(sandbox.path("tmp", name), { recursive: true });
  }
}

/** Without what depends on the clock. A bar's length follows from that of its rate, but the line fills the width. */
const steady = (lines) =>
  lines
    .map((line) => (line.includes("█") ? `${line.replace(/█+/, "█")} ${line.length}` : line))
    .map((line) =>
      line
        .replaceAll(/\d+(:\d\d)+|[\d.]+ ?(it\/s|s\/it)|(?<=(runtime|second)': )'?[\d.e+]+'?/g, "T")
        // Lightning logs this beside its bar, and under torchrun too it is on the final screen only at times.
        .replace(/`Trainer.fit` stopped.*/, "")
        .replaceAll(/\[W\d+ \S+/g, "[W")
        .replaceAll(/ +/g, " "),
    )
    .sort();

const available = hasPython && libraries.every(Boolean) && findProgram("tmux") !== undefined;

requires(available, "tmux, Lightning and transformers")("in tmux", () => {
  test.each([
    ["nested_bars.py", /^loss of epoch/, 3, /^epochs: 100%/],
    ["lightning_fit.py", /^loss of epoch/, 3, /^Epoch 2/],
    ["trainer_fit.py", /^\{'loss'/, 3, /^100%/],
  ])(
    "%s leaves the lines that it leaves under torchrun",
    { timeout: 300_000 },
    async (name, loss, losses, bar) => {
      const expected = steady(await finalScreen(launchers.torchrun(script(name))));
      expect(
        expected.filter((line) => loss.test(line)),
        expected.join("\n"),
      ).toHaveLength(losses);
      expect(expected).toContainEqual(expect.stringMatching(bar));
      for (const launcher of ["command", "library"])
        expect(steady(await finalScreen(launchers[launcher](script(name)))), launcher).toEqual(expected);
    },
  );

  test.each(["command", "library"])("under the %s, input() and pdb show their prompts", async (launcher) => {
    const file = sandbox.write(
      "ask.py",
      [
        "import os",
        "if os.environ['RANK'] == '0':",
        "  number = int(input('number? '))",
        "  breakpoint()",
        "  1 / 0",
      ].join("\n"),
    );
    const lines = await finalScreen(launchers[launcher](file), async ({ shows, type }) => {
      await shows("number?");
      type("21");
      await shows("(Pdb)");
      type("p number * 2");
      await shows("42");
      type("continue");
    });
    expect(lines).toEqual(expect.arrayContaining(["number? 21", "(Pdb) p number * 2", "42"]));
    expect(lines).toContainEqual(expect.stringMatching(/Rank 0 .*ZeroDivisionError: division by zero/));
  });
});
