export { LinkAcceptor } from "./accept.js";
export { dialLink, type DialOptions } from "./dial.js";
export { createToken, Refusal } from "./encryption.js";
export type { Link, LinkOptions } from "./link.js";
export { ClosedByPeer, Silence } from "./session.js";
