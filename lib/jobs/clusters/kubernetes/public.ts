/** `torch-distributor/kubernetes`. It loads none of the engine. */
export { selectSpawner, type Spawner, type SpawnerChoice } from "./spawners.js";
