import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const shared = {
  // Tests run the compiled package as users and ranks do, untouched by Vite.
  server: { deps: { external: [/\/dist\//, /\/install-test-/] } },
  testTimeout: 120_000,
  hookTimeout: 120_000,
  // Without keys, the AWS SDK would ask a cloud's metadata address for some.
  env: { AWS_EC2_METADATA_DISABLED: "true" },
};

/** Where it is set, each Node process spends 60 ms reading those certificates. Only the install tests reach a registry. */
const offline = { ...shared, env: { ...shared.env, NODE_EXTRA_CA_CERTS: "" } };

export default defineConfig({
  test: {
    // The default would run one file at a time on two cores, though tests often wait on their ranks.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    projects: [
      {
        test: {
          ...offline,
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/engines/**", "test/install/**"],
        },
      },
      {
        test: { ...offline, name: "engines", include: ["test/engines/**/*.test.ts"] },
      },
      {
        test: {
          ...shared,
          name: "install",
          include: ["test/install/**/*.test.ts"],
          globalSetup: "test/install/helpers/pack.ts",
          testTimeout: 600_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
});
