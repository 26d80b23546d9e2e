import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { findProgram } from "#lib/support/system/programs.js";
import { cli, useSandbox } from "../../helpers/sandbox.js";

const sandbox = useSandbox();
const node = `"${process.execPath}"`;
const run = `${node} "${cli}" run`;

/** Runs a shell command on a terminal of 30 rows and 120 columns. Its `stdout` is all that the terminal got. */
function onTerminal(command, env) {
  const args = ["-qec", `stty rows 30 cols 120 -opost; ${command}`, "/dev/null"];
  return sandbox.spawn("script", args, {
    env: { TERM: "xterm-256color", NO_COLOR: undefined, CI: undefined, ...env },
  });
}

const driver = (body) =>
  sandbox.write(
    "driver.js",
    `import fs from "node:fs";
     import { createInterface } from "node:readline/promises";
     import { TorchDistributor } from "torch-distributor";
     ${body}`,
  );

test("a rank has a terminal of our size, and its bytes arrive unchanged, in their order", async () => {
  sandbox.write(
    "rank.js",
    `for (let line = 0; line < 200; line++) (line % 2 ? console.error : console.log)(String(line));
     console.log(process.stdout.columns, process.stderr.rows);
     process.stderr.write("\\r1%\\n\\rinner\\x1b[A\\r2%");`,
  );
  const numbers = Array.from({ length: 200 }, (_, line) => `${line}\n`).join("");
  expect((await onTerminal(`${run} rank.js`).done).stdout).toBe(
    `${numbers}\x1b[33m120\x1b[39m \x1b[33m30\x1b[39m\n\r1%\n\rinner\x1b[A\r2%\n`,
  );
});

test("a stream that goes to a file stays a pipe, with its prefix", async () => {
  sandbox.write(
    "rank.js",
    `console.log(\`\${process.stdout.isTTY}\`); console.error(\`\${process.stderr.isTTY}\`);`,
  );
  expect((await onTerminal(`${run} rank.js > out`).done).stdout).toBe("true\n");
  expect(sandbox.read("out")).toBe("[rank 0] undefined\n");
});

test("a template keeps its prefix, and a bar is then redrawn in place but never moves up", async () => {
  sandbox.write("rank.js", `process.stdout.write("\\r1%\\x1b[A\\r2%\\rdone\\n");`);
  const env = { TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE: "${rank}: " };
  expect((await onTerminal(`${run} rank.js`, env).done).stdout).toBe("0: 1%\r\x1b[K0: 2%\r\x1b[K0: done\n");
});

test("all that a rank wrote just before it died is shown", async () => {
  sandbox.write(
    "rank.js",
    `console.log("x".repeat(99).concat("\\n").repeat(3000) + "end"); process.kill(process.pid, 9);`,
  );
  const { stdout, code } = await onTerminal(`${run} rank.js`).done;
  expect(stdout.startsWith(`${`${"x".repeat(99)}\n`.repeat(3000)}end\n`)).toBe(true);
  expect(code).toBe(137);
});

test("events, log files and an error's last lines keep their streams, and have no colours", async () => {
  driver(
    `const distributor = new TorchDistributor({ logDir: "logs" });
     const logs = [];
     distributor.on("log", ({ stream, line }) => logs.push(stream + " " + line));
     const fail = () => { console.log(1); process.stderr.write("\\x1b[31mœ\\x1b[0m"); process.exit(3); };
     const { logTail } = await distributor.run(fail).catch((error) => error);
     fs.writeFileSync("outcome", JSON.stringify([logs.sort(), logTail.sort()]));`,
  );
  expect((await onTerminal(`${node} driver.js`).done).stdout).toContain("\x1b[33m1\x1b[39m\n");
  expect(JSON.parse(sandbox.read("outcome"))).toEqual([
    ["stderr œ", "stdout 1"],
    ["1", "œ"],
  ]);
  const [folder] = readdirSync(sandbox.path("logs"));
  expect(sandbox.read("logs", folder, "attempt_0/0/stdout.log")).toBe("1\n");
});

test("under the library a prompt shows and is answered, by reused ranks too", async () => {
  driver(
    `const distributor = new TorchDistributor({ reuseRanks: true });
     async function ask(question) {
       const lines = createInterface(process.stdin, process.stdout);
       const answer = await lines.question(question);
       lines.close();
       return [answer, process.pid];
     }
     const answers = [await distributor.run(ask, "first? "), await distributor.run(ask, "second? ")];
     fs.writeFileSync("outcome", JSON.stringify(answers));`,
  );
  const { child, saw, done } = onTerminal(`${node} driver.js`);
  for (const word of ["first", "second"]) {
    await saw(`${word}? `);
    child.stdin.write(`${word.length}\r`);
  }
  await done;
  const [first, second] = JSON.parse(sandbox.read("outcome"));
  expect([first, second]).toEqual([
    ["5", first[1]],
    ["6", first[1]],
  ]);
});

test("a rank learns that the terminal was resized", async () => {
  sandbox.write(
    "rank.js",
    `import { execSync } from "node:child_process";
     const timer = setInterval(() => {}, 1000);
     process.stdout.on("resize", () => { console.log("now " + process.stdout.columns); clearInterval(timer); });
     execSync("stty cols 77", { stdio: "inherit" });`,
  );
  expect((await onTerminal(`${run} rank.js`).done).stdout).toBe("now 77\n");
});

test("a host that cannot make terminals says so, and its ranks' output still arrives", async () => {
  mkdirSync(sandbox.path("bin"));
  symlinkSync(findProgram("mkfifo"), sandbox.path("bin/mkfifo"));
  sandbox.write("rank.js", `console.log(\`\${process.stdout.isTTY}\`);`);
  const { stdout, code } = await onTerminal(`PATH=bin ${run} rank.js`).done;
  expect([stdout, code]).toEqual([expect.stringMatching(/neither perl nor python3.*\nundefined\n$/), 0]);
});
