export { checkRelativePath } from "./destination.js";
export { contentEntry, type FileEntry, listFiles } from "./list.js";
export type { OnProgress, TransferChannel } from "./messages.js";
export { receiveFiles, type ReceiveOptions } from "./receive.js";
export { sendFiles, type SendOptions } from "./send.js";
