/** `torch-distributor/kubernetes`. Importing it loads neither the WebSocket client nor gRPC. */
export { selectSpawner, type Spawner, type SpawnerChoice } from "./spawners.js";
