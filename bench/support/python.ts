import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** The Python that has the peers installed. */
export function peerPython(): string {
  const python = process.env.TORCH_DISTRIBUTOR_TEST_PYTHON;
  if (!python) throw new Error("This benchmark needs PyTorch in Python. Run it with `npm run bench`.");
  return python;
}

/** A script that stays alive, so that it can take turns with us. It answers each line with a line. */
export function startPeer(script: URL, ...args: string[]) {
  const path = fileURLToPath(script);
  const [program, ...flags] = path.endsWith(".py") ? [peerPython()] : [process.execPath, ...process.execArgv];
  const child = spawn(program, [...flags, path, ...args], { stdio: ["pipe", "pipe", "inherit"] });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async ask(line: string): Promise<string> {
      child.stdin.write(`${line}\n`);
      const answer = await answers.next();
      if (answer.done) throw new Error(`${path} ended before it had answered "${line}".`);
      return answer.value;
    },
    [Symbol.dispose]: () => void child.stdin.end(),
  };
}
