// `node client.js ADDRESS`, in the benchmark's folder. Plain JavaScript, so that no loader adds to its memory.
import { RemoteExecutor } from "torch-distributor/remote";

const executor = new RemoteExecutor({ address: process.argv[2] ?? "", tokenFile: "token", ca: "cert.pem" });
// The command's parent is the job's agent.
const script = 'mv data "$OUTPUT_WORKSPACE" && cat /proc/$PPID/status > "$OUTPUT_WORKSPACE/agent-status"';
await executor.execute({ inputDir: "in", command: ["sh", "-c", script], outputDir: "out" });
console.log(process.resourceUsage().maxRSS);
