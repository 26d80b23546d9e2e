import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { reservePort } from "#lib/jobs/agent/port.js";

test("a reserved port is given to nobody who asks for a free one, but can be bound by name", async () => {
  const [low, high] = readFileSync("/proc/sys/net/ipv4/ip_local_port_range", "utf8").split(/\s/).map(Number);
  // Were the ports only found and let go, this many would all but surely include one of them twice.
  const reservations = [];
  while (reservations.length < 2.5 * Math.sqrt(high - low)) reservations.push(await reservePort(0));
  const ports = reservations.map(({ port }) => port);
  expect(new Set(ports).size).toBe(ports.length);

  const store = createServer().listen(ports[0], "127.0.0.1");
  await once(store, "listening");
  await expect(reservePort(ports[0])).rejects.toThrow(`Port ${ports[0]} cannot be used`);
  store.close();
  for (const reservation of reservations) reservation.release();
});

test("a port for other hosts must be free on every address", async () => {
  const neighbour = createServer().listen(0, "127.0.0.2");
  await once(neighbour, "listening");
  onTestFinished(() => void neighbour.close());
  await expect(reservePort(neighbour.address().port, true)).rejects.toThrow("EADDRINUSE");
});
