// Usage: tsx examples/fedavg/main.ts [ROUNDS]
import { runFederated } from "torch-distributor/federated";

const [rounds] = process.argv.slice(2);
const { history } = await runFederated({
  config: new URL("config.yaml", import.meta.url),
  task: new URL("task.ts", import.meta.url),
  overrides: rounds ? { "server_config.max_iteration": Number(rounds) } : {},
  distributor: { numProcesses: 2 },
});

const first = history.find((metrics) => metrics["test/acc"]! >= 0.97);
console.log(first ? `Reached 97% in round ${first.round}. The paper took 87.` : "Did not reach 97%.");
