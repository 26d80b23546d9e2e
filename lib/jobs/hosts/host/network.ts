/** A host's part in finding the network that joins the hosts of a job. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { interfaceWith, outwardAddresses } from "../../../support/system/addresses.js";
import type { Handler } from "../requests.js";

const ROUTE_TIMEOUT_MS = 5000;

export const lightBeacon: Handler<"beacon"> = async (_, exchange) => {
  const sign = randomUUID();
  const server = createServer((socket) =>
    socket
      .on("error", () => {})
      .end(sign)
      .resume(),
  );
  try {
    await once(server.listen(0), "listening");
    await exchange.answer({
      addresses: outwardAddresses(),
      port: (server.address() as AddressInfo).port,
      sign,
    });
    await exchange.files.receive().catch(() => {});
  } finally {
    server.close();
  }
};

/** The sign tells the beacon from whatever has the same address here, as on Docker's bridge. */
export const findRoute: Handler<"route"> = async ({ address, port, sign }, exchange) => {
  const socket = connect(port, address).on("error", () => {});
  socket.setTimeout(ROUTE_TIMEOUT_MS, () => socket.destroy(new Error("no answer")));
  try {
    await once(socket, "connect");
    const own = socket.localAddress!;
    const { value } = await socket.setEncoding("latin1")[Symbol.asyncIterator]().next();
    if (value !== sign) throw new Error("something else answered");
    await exchange.answer({ address: own, networkInterface: interfaceWith(own) });
  } finally {
    socket.destroy();
  }
};
