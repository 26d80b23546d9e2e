import { locateAddon } from "#lib/addon/layout.js";
import { copyPackage, newFolder, runNode, writeFiles } from "./sandbox.js";

// A real addon on the real libtorch, but one that compiles in a second. It reports how it was compiled.
export const probeSource = `
#include <node_api.h>
#include <string>

#define QUOTE(text) #text
#define VALUE(macro) QUOTE(macro)
namespace c10::detail { void torchCheckFail(const char*, const char*, unsigned, const char*); }

NAPI_MODULE_INIT() {
  std::string report = __FILE__ " " VALUE(__cplusplus NAPI_VERSION __OPTIMIZE__ __GXX_RTTI USE_C10D_GLOO);
  try {
    c10::detail::torchCheckFail("function", "file", 1, "message");
  } catch (const std::exception&) {
    report += " caught";
  }
  napi_create_string_utf8(env, report.data(), report.size(), &exports);
  return exports;
}`;
export const expectedReport = "native/deep/probe.cpp 202002L 9 1 1 1 caught";

export const probePackage = () => writeFiles(copyPackage(), { "native/deep/probe.cpp": probeSource });

export function setUp(root: string, changes = {}) {
  const env = {
    PATH: process.env.PATH,
    TORCH_DISTRIBUTOR_CACHE: newFolder(),
    LIBTORCH: locateAddon().libtorch.root,
    CMAKE_GENERATOR: "Unix Makefiles",
    ...changes,
  };
  return runNode(root, `await (await import("#lib/addon/setup/setup.js")).setup();`, env);
}

export const load = (root: string) =>
  runNode(root, `console.log((await import("#lib/addon/load.js")).loadAddon());`, {});
