// Our side of weights.ts: one load, in a process of its own so that the peak of memory is that load's.

import { readFileSync } from "node:fs";
import * as torch from "torch-distributor/torch";

// ru_maxrss would start at the parent's.
const peak = () => 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]);

const { path, layers, width, way } = JSON.parse(process.argv[2] ?? "");
torch.setNumThreads(1);
const linears = Array.from({ length: layers }, () => new torch.nn.Linear(width, width));
const model = new torch.nn.Sequential(...linears);
const forward = () => torch.noGrad(() => model.forward(torch.ones(width)));
forward();

const [before, start] = [peak(), performance.now()];
const load = path.endsWith(".pt") ? torch.load : torch.loadSafetensors;
model.loadStateDict(await load(path, { mmap: way.includes("mmap") }), { assign: way.includes("assign") });
forward();
console.log(JSON.stringify({ seconds: (performance.now() - start) / 1000, bytes: peak() - before }));
