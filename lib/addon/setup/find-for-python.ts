// Usage: node find-for-python.js TORCH_FOLDER. A Python rank runs this to learn which addons it may load.
import { addonsForPython, pythonsLibtorch } from "./python-addons.js";

try {
  console.log(JSON.stringify(addonsForPython(pythonsLibtorch(process.argv[2]!))));
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
