// `npm run record:surface` makes today's exports and flags the promised ones.
import { writeFileSync } from "node:fs";
import { readSurface } from "./read-surface.js";

writeFileSync(new URL("promised.json", import.meta.url), `${JSON.stringify(await readSurface(), null, 2)}\n`);
