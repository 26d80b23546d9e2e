import { execFileSync } from "node:child_process";
import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createServer } from "node:tls";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encryptAsClient, encryptAsServer } from "#lib/jobs/link/encryption.js";
import { encodeFrame, FrameReader } from "#lib/jobs/link/frames.js";
import { ClosedByPeer, Refusal } from "#lib/jobs/link/index.js";
import { acceptLinks, channelPair, dial, linkPair, listen } from "./helpers/links.js";

test("frames read as they were written, however the connection splits them", () => {
  const frame = fc.record({
    header: fc.string({ unit: "binary" }).map((reason) => ({ type: "refused", reason })),
    data: fc.option(
      fc.uint8Array({ minLength: 1 }).map((bytes) => Buffer.from(bytes)),
      { nil: undefined },
    ),
  });
  fc.assert(
    fc.property(fc.array(frame), fc.integer({ min: 1, max: 80 }), (frames, step) => {
      const wire = Buffer.concat(frames.map(({ header, data }) => encodeFrame(header, data)));
      const reader = new FrameReader();
      const read = [];
      for (let start = 0; start < wire.length; start += step)
        read.push(...reader.read(wire.subarray(start, start + step)));
      expect(read.map(({ header, data }) => ({ header, data }))).toEqual(frames);
    }),
    { seed: 1 },
  );
  expect(() => [...new FrameReader().read(Buffer.from("GET "))]).toThrow("the limit is 64 MiB");
});

test("either side opens channels, and neither the token nor a message shows on the wire", async () => {
  const { client, server, proxy, token } = await linkPair();
  await client.open("up").send({ text: "a secret message" });
  await server.open("down").send({ data: Buffer.from("secret bytes") });
  expect(await (await server.accept("up")).receive()).toEqual({ text: "a secret message" });
  expect(String((await (await client.accept("down")).receive()).data)).toBe("secret bytes");
  const wire = Buffer.concat(proxy.traffic);
  expect(wire.length).toBeGreaterThan(500);
  for (const text of [token, "secret"]) expect(wire.includes(text)).toBe(false);
});

test("works over a stream that is no socket", async () => {
  const { token, acceptor, links } = await acceptLinks();
  const client = await dial(0, {
    token,
    connect() {
      const [up, down] = [new PassThrough(), new PassThrough()];
      acceptor.take(Duplex.from({ readable: up, writable: down }));
      return Duplex.from({ readable: down, writable: up });
    },
  });
  const [near, far] = await channelPair({ client, server: links[0] });
  const data = randomBytes(2 ** 20);
  await near.send({ data });
  expect((await far.receive()).data.equals(data)).toBe(true);
  await client.close("all done");
  expect((await links[0].ended).message).toBe("all done");
});

test("refuses a wrong token, and goes on after a stranger's noise", async () => {
  const { token, port, links } = await acceptLinks();
  await expect(dial(port, { token: "wrong" })).rejects.toThrow(new Refusal("it did not accept the token"));
  const stranger = connect(port, "127.0.0.1").on("error", () => {});
  await once(stranger.end("GET / HTTP/1.1\r\n\r\n").resume(), "close");
  expect(links).toEqual([]);
  await dial(port, { token });
  expect(links).toHaveLength(1);
});

test("a side that passes for Electron, and so keeps to TLS 1.2, links up with Node and needs the token too", async () => {
  const asElectron = (act) => {
    process.versions.electron = "stand-in";
    const result = act();
    delete process.versions.electron;
    return result;
  };
  const { signal } = new AbortController();
  const { port } = await listen((socket) => void encryptAsServer(socket, "token", signal).catch(() => {}));
  const client = (token) => encryptAsClient(connect(port, "127.0.0.1"), token, signal);
  expect((await client("token")).getProtocol()).toBe("TLSv1.3");
  expect((await asElectron(() => client("token"))).getProtocol()).toBe("TLSv1.2");
  await expect(asElectron(() => client("wrong"))).rejects.toThrow(Refusal);
});

/** A key and its certificate, in one PEM text. */
const selfSignedCertificate = () =>
  execFileSync("openssl", "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout -".split(" "), {
    stdio: "pipe",
  });

async function listenWithTls(options) {
  const server = createServer(options, (socket) => socket.on("data", () => server.emit("leak")));
  return { server, ...(await listen((socket) => server.emit("connection", socket))) };
}

test("refuses a server that offers a certificate in place of the token, and tells it nothing", async () => {
  const pem = selfSignedCertificate();
  const { server, port } = await listenWithTls({ key: pem, cert: pem });
  const outcome = Promise.race(["leak", "tlsClientError"].map((name) => once(server, name).then(() => name)));
  await expect(dial(port, { token: "token" })).rejects.toThrow(/self.signed certificate/);
  expect(await outcome).toBe("tlsClientError");
});

test("names the version as the cause when a peer speaks another protocol", async () => {
  const key = createHmac("sha256", "token").update("torch-distributor link").digest();
  const { port } = await listenWithTls({
    ALPNProtocols: ["h2"],
    ciphers: "TLS_AES_128_GCM_SHA256",
    pskCallback: () => key,
  });
  await expect(dial(port, { token: "token" })).rejects.toThrow(/another version of torch-distributor/);
});

test("loses, repeats and reorders nothing when connections drop", async () => {
  const pair = await linkPair();
  const ends = await channelPair(pair);
  const count = 300;
  const data = randomBytes(5000);
  const talk = async (end) => {
    for (let index = 0; index < count; index++)
      await end.send({ index, data }).then(() => index % 10 || sleep(5));
  };
  const hear = async (end) => {
    for (let index = 0; index < count; index++) {
      expect((await end.receive()).index).toBe(index);
      if (end === ends[0] && index % 100 === 7) pair.proxy.cut();
    }
  };
  await Promise.all([...ends.map(talk), ...ends.map(hear)]);
  expect(pair.proxy.connections).toBeGreaterThan(1);
});

test("a reader that waits holds up its own sender, and no other channel", async () => {
  const pair = await linkPair();
  const [sender, reader] = await channelPair(pair);
  let sent = 0;
  const sending = (async () => {
    for (; sent < 20; sent++) await sender.send({ data: Buffer.alloc(2 ** 20) });
  })();
  const [near, far] = await channelPair(pair);
  for (let round = 0; round < 30; round++) await Promise.all([near.send({ round }), far.receive()]);
  expect(sent).toBeLessThan(5);
  for (let index = 0; index < 20; index++) await reader.receive();
  await sending;
});

test("closing delivers what was sent, and then the reason", async () => {
  const pair = await linkPair();
  const [near, far] = await channelPair(pair);
  pair.proxy.cut();
  void near.send({ last: true });
  await pair.client.close("it has finished");
  expect(await far.receive()).toEqual({ last: true });
  await expect(far.receive()).rejects.toThrow(new ClosedByPeer("it has finished"));
});

test("both sides notice a peer that falls silent", async () => {
  const { client, server, proxy } = await linkPair({ peerTimeoutMs: 1000 });
  // From the start, so that a slow machine cannot use up the timeout while the proxy still passes data on.
  proxy.swallows = true;
  const waits = [client, server].map((link) => link.open("test").receive());
  await Promise.all(waits.map((wait) => expect(wait).rejects.toThrow("nothing came from it for 1 s")));
});

test("a dialer does not wait out its timeout for a peer that has given up", async () => {
  const { client, server } = await linkPair({ peerTimeoutMs: 1e9 });
  server.abandon(new Error("enough"));
  expect((await client.ended).message).toBe("it has given up on this connection");
});
