// Prints one part of the build recipe for binding.gyp, against the libtorch that set-up would choose.
import { findLibtorch } from "#lib/addon/setup/find.js";
import { recipeFor } from "#lib/addon/setup/recipe.js";

/** @param {string} word */
const quote = (word) => `'${word.replaceAll("'", `'\\''`)}'`;
/** gyp pastes flags into a Makefile as they are, where make and then the shell read them. */
const forMake = (/** @type {string} */ flag) => quote(flag).replaceAll("$", "$$$$").replaceAll("#", "\\#");

const { sources, compileFlags, linkFlags, rpath } = recipeFor(await findLibtorch());
const parts = {
  sources,
  compileFlags: compileFlags.map(forMake),
  linkFlags: [...linkFlags, `-Wl,-rpath,${rpath}`].map(forMake),
};
console.log(parts[/** @type {keyof typeof parts} */ (process.argv[2])].map(quote).join(" "));
