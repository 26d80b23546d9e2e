/** The agent as a child of its driver: `node main.js WORKSPACE`, with the channel on descriptor 3. */
import { Socket } from "node:net";
import { streamChannel } from "../../protocol/channel.js";
import type { DriverChannel } from "../../protocol/messages.js";
import { Variable } from "../../protocol/rank.js";
import { runAgent } from "./agent.js";
import { endingSignal } from "./signals.js";

const nodeOptions = process.env[Variable.nodeOptions];
delete process.env[Variable.nodeOptions];
if (nodeOptions !== undefined) process.env.NODE_OPTIONS = nodeOptions;

const driver: DriverChannel = streamChannel(new Socket({ fd: 3 }));
await runAgent(driver, process.argv[2]!, endingSignal());
process.exit(0);
