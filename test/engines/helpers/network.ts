import { afterAll, beforeAll } from "vitest";
import { until } from "../../helpers/sandbox.js";
import { Network } from "./namespaces.js";

export { canMakeHosts } from "./namespaces.js";

/** A network with a driver's host and `count` more, for the tests of a file or a `describe`. */
export function useNetwork(count: number) {
  const network = new Network(count);
  beforeAll(() => network.start());
  afterAll(() => network.stop());
  return Object.assign(network, {
    /** Resolves once no host has anything of a job left. */
    untilClean: () =>
      until(() => {
        const leftovers = network.all.flatMap((host) => host.leftovers());
        if (leftovers.length > 0) throw new Error(`Left behind:\n${leftovers.join("\n")}`);
      }),
  });
}
