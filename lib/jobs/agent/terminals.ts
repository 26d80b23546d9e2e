/** Pseudo-terminals for the ranks' output, so that a rank draws its bars and colours as it would on the driver's. */
import { spawnSync } from "node:child_process";
import { closeSync, constants, openSync } from "node:fs";
import type { TerminalSize } from "../../protocol/messages.js";
import type { Pipe } from "./pipes.js";

const { O_NOCTTY, O_NONBLOCK, O_RDWR } = constants;
const [TIOCSPTLCK, TIOCGPTN] = [0x40045431, 0x80045430];

/**
 * A new terminal must be unlocked with an ioctl, which Node cannot make without an addon. Each of these programs
 * unlocks the descriptors in its arguments, and prints their terminals' numbers. Most hosts have one of the two.
 */
const UNLOCKERS = [
  [
    "perl",
    "-e",
    `for (@ARGV) { open my $f, "+<&=", $_; my $n = pack "i", 0;
       ioctl $f, ${TIOCSPTLCK}, $n and ioctl $f, ${TIOCGPTN}, $n or exit 1; print unpack("i", $n), " " }`,
  ],
  [
    "python3",
    "-ISc",
    `import fcntl, sys
for fd in map(int, sys.argv[1:]):
    fcntl.ioctl(fd, ${TIOCSPTLCK}, bytes(4))
    print(int.from_bytes(fcntl.ioctl(fd, ${TIOCGPTN}, bytes(4)), sys.byteorder))`,
  ],
] as const;

function unlock(masters: number[]): string[] {
  const descriptors = masters.map((_, index) => String(3 + index));
  for (const [program, ...args] of UNLOCKERS) {
    const { status, stdout } = spawnSync(program, [...args, ...descriptors], {
      stdio: ["ignore", "pipe", "ignore", ...masters],
      encoding: "utf8",
    });
    if (status === 0) return stdout.trim().split(/\s/);
  }
  throw new Error("neither perl nor python3 could unlock one");
}

/** Also has "\n" pass as it is. The driver's terminal adds the carriage return. */
export function setSize({ writeFd }: Pipe, { rows, columns }: TerminalSize): void {
  const settings = ["-opost", "rows", String(rows), "cols", String(columns)];
  spawnSync("stty", settings, { stdio: [writeFd, "ignore", "ignore"] });
}

/** One for each size, or none where this host cannot make them. `onFailure` is then told why. */
export function createTerminals(sizes: TerminalSize[], onFailure: (error: Error) => void): Pipe[] {
  if (sizes.length === 0) return [];
  const opened: number[] = [];
  const open = (path: string, flags = 0) => {
    opened.push(openSync(path, O_RDWR | O_NOCTTY | flags));
    return opened.at(-1)!;
  };
  try {
    const masters = sizes.map(() => open("/dev/ptmx", O_NONBLOCK));
    return unlock(masters).map((number, index) => {
      const terminal = { readFd: masters[index]!, writeFd: open(`/dev/pts/${number}`), isTerminal: true };
      setSize(terminal, sizes[index]!);
      return terminal;
    });
  } catch (error) {
    for (const fd of opened) closeSync(fd);
    onFailure(error as Error);
    return [];
  }
}
