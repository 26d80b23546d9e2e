// Usage: node --expose-gc load.js FOLDER. Prints what loading a sweep and finding its best trial cost.
import { ResultGrid } from "torch-distributor/tune";

const [folder = ""] = process.argv.slice(2);
const heapUsed = () => (globalThis.gc?.(), process.memoryUsage().heapUsed);
const [heapBefore, start] = [heapUsed(), performance.now()];
const grid = await ResultGrid.load(folder);
grid.getBestResult({ metric: "eval/loss", mode: "min", scope: "all" });
const [ms, bytes] = [performance.now() - start, heapUsed() - heapBefore];
const reports = [...grid].reduce((sum, { history }) => sum + history.length, 0);
console.log(JSON.stringify({ reports, ms, bytes, peakBytes: process.resourceUsage().maxRSS * 1024 }));
