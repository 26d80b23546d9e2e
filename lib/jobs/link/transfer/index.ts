export { checkRelativePath } from "./destination.js";
export { contentEntry, type FileEntry, listFiles } from "./list.js";
export type { FilePart, TransferOptions } from "./parts.js";
export { type Received, receiveFiles, type ReceiveOptions, type TransferLimits } from "./receive.js";
export { partsOf, partsOfOutput } from "./send.js";
