# The same addon as CMakeLists.txt builds, for node-gyp and so for `npm run prebuild`.
{
  "targets": [
    {
      "target_name": "torch_distributor",
      "sources": ["<!@(node scripts/gyp-recipe.js sources)"],
      "cflags_cc": ["<!@(node scripts/gyp-recipe.js compileFlags)"],
      "ldflags": ["<!@(node scripts/gyp-recipe.js linkFlags)"],
    }
  ]
}
