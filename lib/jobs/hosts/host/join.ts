import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Invitation } from "../invitation.js";
import { dialLink, type Link } from "../../link/index.js";
import { connectTo } from "../socket.js";

/** Even if the job's `hostTimeoutMs` is shorter, as a driver is the user's own process, and may be busy or suspended. */
export const DRIVER_TIMEOUT_MS = 120_000;
const ROUNDS = 3;
/** Between trying one of the driver's addresses and the next. */
const STAGGER_MS = 250;

/** The first of the addresses that takes a connection. */
async function firstOpen(addresses: string[], port: number, signal: AbortSignal): Promise<string> {
  const race = new AbortController();
  const either = AbortSignal.any([signal, race.signal]);
  const attempts = addresses.map(async (address, index) => {
    await sleep(index * STAGGER_MS, undefined, { signal: either });
    (await connectTo(address, port, either)).destroy();
    return address;
  });
  try {
    return await Promise.any(attempts);
  } catch (error) {
    throw (error as AggregateError).errors[0];
  } finally {
    race.abort();
  }
}

/** Links up with the driver, at whichever of its addresses this host reaches. */
export async function joinDriver({ addresses, port, token }: Invitation, signal: AbortSignal): Promise<Link> {
  const candidates = [...addresses];
  for (let round = 1; ; round++) {
    try {
      const address = await firstOpen(candidates, port, signal);
      // Should something else have answered, it comes last in the next round.
      candidates.push(...candidates.splice(candidates.indexOf(address), 1));
      const dial = (giveUp: AbortSignal) => connectTo(address, port, giveUp);
      return await dialLink({ token, peerTimeoutMs: DRIVER_TIMEOUT_MS, signal, connect: dial });
    } catch (error) {
      signal.throwIfAborted();
      if (round < ROUNDS) continue;
      throw new Error(
        `${hostname()} cannot reach the driver at port ${port} of ${addresses.join(", ")} (${(error as Error).message}). ` +
          "Set the cluster's driverAddress and driverPort to ones that it can.",
      );
    }
  }
}
