// The two ways to get a wheel. Each leaves the file `name` in `folder`; the caller checks its hash.
import { createWriteStream, existsSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Dispatcher, Response } from "undici";
import { findProgram, runCommand } from "../../support/system/programs.js";
import { announce, meter } from "./progress.js";
import { proxyDispatcher } from "./proxy.js";

/** pip knows the user's mirrors, proxies, certificates and local wheels. `index` takes the place of its usual index. */
export async function downloadWithPip(name: string, folder: string, index?: string): Promise<void> {
  const python = findProgram("python3", "python");
  if (!python) throw new Error("no Python is on the PATH");
  const [project, version] = name.split("-");
  const args = [
    "-m",
    "pip",
    "download",
    "--no-deps",
    "--no-input",
    "--disable-pip-version-check",
    "--retries=0",
    "--python-version=3.11",
    "--only-binary=:all:",
    `--dest=${folder}`,
    `${project}===${version}`,
  ];
  const show = (line: string) => {
    if (/^\s*(Downloading|Using cached|Processing) /.test(line)) announce(`  pip: ${line.trim()}`);
  };
  // As an argument, a password in the address would show in the list of processes.
  await runCommand(python, args, show, { ...process.env, ...(index && { PIP_INDEX_URL: index }) });
  if (!existsSync(join(folder, name))) throw new Error(`it chose another file than ${name}`);
}

/** Needs no Python: reads the project's page in a "simple" package index (PEP 503), and follows the link. */
export async function downloadFromIndex(index: string, name: string, folder: string): Promise<void> {
  const project = name.split("-")[0]!.replaceAll("_", "-");
  const pageUrl = new URL(`${index.replace(/\/+$/, "")}/${project}/`);
  const dispatcher = await proxyDispatcher();
  const page = await get(pageUrl, pageUrl, dispatcher);
  const link = findLink(await page.text(), name);
  if (!link) throw new Error(`it does not list ${name}`);

  const { body, headers } = await get(new URL(link, page.url), pageUrl, dispatcher);
  const advance = meter("downloaded", Number(headers.get("content-length")));
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const chunk of body ?? []) {
      advance(chunk.length);
      yield chunk;
    }
  }
  await pipeline(counted, createWriteStream(join(folder, name)));
}

function findLink(html: string, name: string): string | undefined {
  return Array.from(html.matchAll(/\bhref=["']([^"'#]+)/gi), (match) =>
    match[1]!.replaceAll("&amp;", "&"),
  ).find((link) => link.split("?")[0]!.split("/").at(-1)!.replaceAll(/%2B/gi, "+") === name);
}

/** A user and password in the index's address go to its origin alone, as with pip. */
async function get(url: URL, index: URL, dispatcher: Dispatcher): Promise<Response> {
  const { fetch, Headers } = await import("undici");
  const headers = new Headers();
  if (index.username && url.origin === index.origin) {
    const credentials = decodeURIComponent(`${index.username}:${index.password}`);
    headers.set("authorization", `Basic ${Buffer.from(credentials).toString("base64")}`);
  }
  const address = url.origin + url.pathname;
  const response = await fetch(address + url.search, { headers, dispatcher });
  if (response.ok) return response;
  await response.body?.cancel();
  throw new Error(`${address} answered ${response.status} ${response.statusText}`);
}
