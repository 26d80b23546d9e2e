export { type Codec, registerCodec, Untransferable } from "./codecs.js";
export { deserializeData, serializeData } from "./data.js";
export { packagesAmong, withLocalImports } from "./local-modules.js";
export { pack, type Packed, type PackOptions } from "./pack.js";
export { findProjectRoot } from "./project.js";
export { unpackFile } from "./unpack.js";
