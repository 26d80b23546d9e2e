import { defineConfig } from "vitest/config";

const shared = {
  // Tests run the compiled package as users and ranks do, untouched by Vite.
  server: { deps: { external: [/\/dist\//] } },
  testTimeout: 120_000,
  hookTimeout: 120_000,
};

export default defineConfig({
  test: {
    projects: [
      {
        test: { ...shared, name: "unit", include: ["test/**/*.test.ts"], exclude: ["test/engines/**"] },
      },
      {
        test: { ...shared, name: "engines", include: ["test/engines/**/*.test.ts"] },
      },
    ],
  },
});
