// A user's client: `node client.js ACCESS OPTIONS`. It cancels when its input ends, and prints the outcome as JSON.
import { RemoteExecutor } from "torch-distributor/remote";

const [access, options] = process.argv.slice(2).map((text) => JSON.parse(text));
const cancel = new AbortController();
process.stdin.on("end", () => cancel.abort()).resume();

const progress = {};
function onProgress({ direction, bytes, totalBytes }) {
  if (!progress[direction]) console.log(`${direction} began`);
  progress[direction] = [bytes, totalBytes];
}

const outcome = await new RemoteExecutor(access)
  .execute({ ...options, signal: cancel.signal, onProgress })
  .then(
    (result) => ({ result }),
    (error) => ({ error: { ...error, message: error.message } }),
  );
process.stdin.destroy();
console.log(JSON.stringify({ ...outcome, progress }));
