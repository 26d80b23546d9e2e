import { join } from "node:path";
import type { Engine } from "../install/engine.js";
import { venv } from "../install/venv.js";

/** A stock gRPC client for `serve`, and the compiler that generates its stubs from our .proto. */
export default {
  neededFor: ["test"],
  async provide() {
    const bin = await venv("grpcio", ["grpcio==1.84.0", "grpcio-tools==1.84.0"]);
    return { TORCH_DISTRIBUTOR_TEST_GRPCIO_PYTHON: join(bin, "python") };
  },
} satisfies Engine;
