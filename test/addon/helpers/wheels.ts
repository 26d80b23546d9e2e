import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { packageRoot } from "#lib/support/system/package.js";
import { onTestFinished } from "vitest";
import yazl from "yazl";
import { libtorchFiles, startNode } from "./sandbox.js";

export const wheelName = "torch-2.13.0+cpu-py3-none-any.whl";

/** A stand-in for PyTorch's wheel, which is too big for a test. */
export function makeWheel(moreFiles: Record<string, string> = {}) {
  const files = {
    ...libtorchFiles("2.13.0", "cpu", "torch/"),
    "torch/__init__.py": "",
    "torch-2.13.0+cpu.dist-info/METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 2.13.0+cpu\n",
    "torch-2.13.0+cpu.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
    ...moreFiles,
  };
  const zip = new yazl.ZipFile();
  for (const [name, text] of Object.entries(files)) zip.addBuffer(Buffer.from(text), name);
  zip.end();
  return buffer(zip.outputStream);
}

export const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

/** A package index on loopback that lists one wheel, behind a redirect. Gives its host and path. */
export async function serveIndex(sendWheel: RequestListener, server: Server = createServer()) {
  server.on("request", (request, response) => {
    if (request.url === "/simple/torch/") {
      response.setHeader("content-type", "text/html");
      response.end(
        `<a href="/other.whl">x</a><a href="../../files/${encodeURIComponent(wheelName)}#fragment">x</a>`,
      );
    } else if (request.url!.startsWith("/files/torch-"))
      response.writeHead(302, { location: "/storage" }).end();
    else if (request.url === "/storage") sendWheel(request, response);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${(server.address() as AddressInfo).port}/simple`;
}

/** Fetches into `cache` in a new process, which has no Python unless `env` gives it a PATH. */
export function startFetch(cache: string, index: string, wheels: Record<string, string>, env = {}) {
  const pin = { version: "2.13.0", variant: "cpu", index, wheels };
  const code = `
    import { Attempts } from "#lib/addon/setup/attempts.js";
    import { fetchLibtorch } from "#lib/addon/setup/fetch.js";
    console.log((await fetchLibtorch(${JSON.stringify(pin)}, new Attempts())).root);`;
  return startNode(packageRoot, code, { TORCH_DISTRIBUTOR_CACHE: cache, ...env });
}
