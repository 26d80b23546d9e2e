import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { findProgram } from "#lib/support/system/programs.js";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { newFolder } from "../../addon/helpers/sandbox.js";
import { makeWheel, serveIndex, sha256, startFetch, wheelName } from "../../addon/helpers/wheels.js";
import { hasPython, python, requires } from "../helpers/python.js";

const wheel = await makeWheel();
const [key, cert] = [join(newFolder(), "key.pem"), join(newFolder(), "cert.pem")];
const PROXY_USER = "user:s%40cret";
/** An address of this machine that the proxy leaves from. */
const PROXY_SOURCE = "127.0.0.2";

const fetchFrom = (index: string, env = {}) =>
  startFetch(newFolder(), index, { [wheelName]: sha256(wheel) }, env).outcome;

async function serveHttpsIndex({ onlyToProxy = false } = {}) {
  const server = https.createServer({ key: readFileSync(key), cert: readFileSync(cert) });
  server.on("connection", (socket) => {
    if (onlyToProxy && socket.remoteAddress !== PROXY_SOURCE) socket.destroy();
  });
  return `https://${await serveIndex((_, response) => response.end(wheel), server)}`;
}

/** A proxy that asks for a password, and leads only to this machine. Gives its host and port. */
async function serveProxy() {
  const proxy = http.createServer().on("connect", ({ url, headers }, client) => {
    client.on("error", () => {});
    if (headers["proxy-authorization"] !== `Basic ${btoa(decodeURIComponent(PROXY_USER))}`)
      return client.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    const port = Number(url.split(":")[1]);
    const server = connect({ host: "127.0.0.1", port, localAddress: PROXY_SOURCE }, () => {
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(server).pipe(client);
    }).on("error", () => client.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  return `127.0.0.1:${proxy.address().port}`;
}

requires(findProgram("openssl") !== undefined, "openssl")("the download over HTTPS", () => {
  const trusted = { NODE_EXTRA_CA_CERTS: cert };
  beforeAll(() => {
    const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=index -addext subjectAltName=IP:127.0.0.1";
    execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "pipe" });
  });

  test("needs a certificate that is trusted", async () => {
    const index = await serveHttpsIndex();
    expect((await fetchFrom(index)).output).toMatch(/self.signed certificate/);
    expect(await fetchFrom(index, trusted)).toMatchObject({ ok: true });
  });

  test("goes through the proxy in HTTPS_PROXY or in npm's settings, except to the hosts in NO_PROXY", async () => {
    const [index, proxy] = [await serveHttpsIndex({ onlyToProxy: true }), await serveProxy()];
    const HTTPS_PROXY = `http://${PROXY_USER}@${proxy}`;
    const withProxy = (env) => fetchFrom(index, { ...trusted, ...env });
    expect((await withProxy({})).output).toContain("name it in HTTPS_PROXY");
    expect(await withProxy({ HTTPS_PROXY })).toMatchObject({ ok: true });
    expect(await withProxy({ https_proxy: `${PROXY_USER}@${proxy}` })).toMatchObject({ ok: true });
    expect(await withProxy({ npm_config_https_proxy: HTTPS_PROXY })).toMatchObject({ ok: true });
    expect(await withProxy({ HTTPS_PROXY, NO_PROXY: "127.0.0.1" })).toMatchObject({ ok: false });
  });

  test("names a proxy that refuses or is no address, and not its password", async () => {
    const [index, proxy] = [await serveHttpsIndex(), await serveProxy()];
    for (const [HTTPS_PROXY, reason] of [
      [`http://user:hunter2@${proxy}`, "407"],
      ["http://user:hunter2@127.0.0.1:port", "HTTPS_PROXY is not an address"],
    ]) {
      const { output, progress } = await fetchFrom(index, { ...trusted, HTTPS_PROXY });
      expect(output).toMatch(RegExp(`/simple: .*${reason}[^]*check the proxy in HTTPS_PROXY`));
      expect(output + progress).not.toContain("hunter2");
    }
  });

  // This machine's pip settings are off. A path with no project in it stands in for PyPI, which has no +cpu wheel.
  requires(hasPython, "Python")("with a stock pip", () => {
    const pipWith = (index: string) => ({
      PATH: dirname(python),
      PIP_CONFIG_FILE: "/dev/null",
      PIP_NO_CACHE_DIR: "1",
      PIP_INDEX_URL: `${index}/pypi`,
      PIP_CERT: cert,
    });

    test("behind HTTPS_PROXY", async () => {
      const index = await serveHttpsIndex({ onlyToProxy: true });
      const HTTPS_PROXY = `http://${PROXY_USER}@${await serveProxy()}`;
      const { ok, progress } = await fetchFrom(index, { ...pipWith(index), ...trusted, HTTPS_PROXY });
      expect(ok).toBe(true);
      expect(progress).not.toContain("pip:");
    });

    test("where only pip knows the proxy and the certificate", async () => {
      const index = await serveHttpsIndex({ onlyToProxy: true });
      const PIP_PROXY = `http://${PROXY_USER}@${await serveProxy()}`;
      expect(await fetchFrom(index, { ...pipWith(index), PIP_PROXY })).toMatchObject({
        ok: true,
        progress: expect.stringContaining("pip: Downloading"),
      });
    });
  });
});
