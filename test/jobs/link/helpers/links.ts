import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";
import { RemoteHost } from "#lib/jobs/hosts/driver/remote-host.js";
import { serveJob } from "#lib/jobs/hosts/host/serve.js";
import { createToken, dialLink, LinkAcceptor } from "#lib/jobs/link/index.js";

/** A server on loopback that ends with the test. `sockets` are those that are open. */
export async function listen(onSocket) {
  const sockets = new Set();
  const server = createServer((socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    onSocket(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => sockets.forEach((socket) => socket.destroy());
  const stop = () => {
    server.close();
    cut();
  };
  onTestFinished(stop);
  return { port: server.address().port, cut, stop };
}

/** Stands between the two sides. It records the traffic, and can swallow it or close connections that are idle. */
export async function proxyTo(port, { idleMs = 0 } = {}) {
  const state = { traffic: [], connections: 0, swallows: false };
  const server = await listen((near) => {
    state.connections++;
    const far = connect(port, "127.0.0.1").on("error", () => {});
    near.setTimeout(idleMs, () => near.destroy());
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on("close", () => to.destroySoon());
      from.on("data", (chunk) => state.swallows || (state.traffic.push(chunk), to.write(chunk)));
    }
  });
  return Object.assign(state, server);
}

export async function acceptLinks(options = {}) {
  const token = createToken();
  const links = [];
  const acceptor = new LinkAcceptor({ token, ...options }, (link) => links.push(link));
  const server = await listen((socket) => acceptor.take(socket));
  onTestFinished(() => links.forEach((link) => link.abandon(new Error("the test is over"))));
  return { token, links, acceptor, ...server };
}

export async function dial(port, options) {
  const link = await dialLink({ connect: () => connect(port, "127.0.0.1"), ...options });
  onTestFinished(() => link.abandon(new Error("the test is over")));
  return link;
}

/** Both ends of a link that goes through a proxy. */
export async function linkPair(options = {}) {
  const { token, links, port } = await acceptLinks(options);
  const proxy = await proxyTo(port);
  const client = await dial(proxy.port, { token, ...options });
  return { client, server: links[0], proxy, token };
}

/** Both ends of a link, with a real agent and workspace at the far one. */
export async function hostPair(serveOptions) {
  const pair = await linkPair();
  const served = serveJob(pair.server, serveOptions);
  const host = await RemoteHost.connect(pair.client);
  const release = () => Promise.all([host.release(10_000), served]);
  return { ...pair, host, served, release };
}

export async function channelPair({ client, server }) {
  return [client.open("test"), await server.accept("test")];
}
