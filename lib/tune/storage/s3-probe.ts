/** A program: `node s3-probe.js URL` prints whether a sweep is there, for a caller that cannot await. */
import { S3Objects } from "../../jobs/checkpoints/s3/objects.js";
import { STATE_FILE } from "./state.js";

try {
  const found = await (await S3Objects.open(process.argv[2]!)).list(STATE_FILE);
  console.log(JSON.stringify({ found: found.some(({ path }) => path === STATE_FILE) }));
} catch (error) {
  console.log(JSON.stringify({ error: (error as Error).message }));
}
