// For `npm run docs:api`. TypeDoc cannot run on TypeScript 7, so that script fetches it with TypeScript 6, outside
// node_modules. It finds the entry points in package.json's `exports`.

/** Names each entry point as a program imports it. The root's name would otherwise be empty. */
function nameEntryPoints({ converter }) {
  converter.on("resolveBegin", ({ project }) => {
    for (const entry of project.children) entry.name = [project.name, entry.name].filter(Boolean).join("/");
  });
}

export default {
  out: "api-reference",
  readme: "none",
  plugin: [nameEntryPoints],
  excludeExternals: true,
  disableSources: true,
  // That is TypeScript 7's job, in `npm run check`.
  skipErrorChecking: true,
  treatWarningsAsErrors: true,
  // Only what users need is exported, so some types in signatures are not.
  validation: { notExported: false },
};
