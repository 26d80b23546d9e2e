/** A host's part in finding the network that joins the hosts of a job. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { interfaceWith, outwardAddresses } from "../../../support/system/addresses.js";
import type { Handler } from "../requests.js";

const PROBE_TIMEOUT_MS = 5000;

export const listenForProbes: Handler<"listen-for-probes"> = async (_, exchange) => {
  const nonce = randomUUID();
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.end(nonce).resume();
  });
  try {
    await once(server.listen(0), "listening");
    await exchange.send({
      addresses: outwardAddresses(),
      port: (server.address() as AddressInfo).port,
      nonce,
    });
    // Nothing more comes: this waits for the driver to close the channel.
    await exchange.receive().catch(() => {});
  } finally {
    server.close();
  }
};

/** The nonce tells the listener from whatever has the same address on this host, as on Docker's bridge. */
export const probe: Handler<"probe"> = async ({ address, port, nonce }, exchange) => {
  const socket = connect(port, address).on("error", () => {});
  socket.setTimeout(PROBE_TIMEOUT_MS, () => socket.destroy(new Error("no answer")));
  try {
    await once(socket, "connect");
    const own = socket.localAddress!;
    const { value } = await socket.setEncoding("latin1")[Symbol.asyncIterator]().next();
    if (value !== nonce) throw new Error("something else answered");
    await exchange.send({ address: own, networkInterface: interfaceWith(own) });
  } finally {
    socket.destroy();
  }
};
