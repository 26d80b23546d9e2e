// Relays port 6444 of an address to its port 6443. A line of input drops every connection, and the end of it ends this.
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const host = process.argv[2];
const sockets = [];

createServer((socket) => {
  console.log("connected");
  sockets.push(socket);
  pipeline(socket, connect(6443, host), socket, () => {});
}).listen(6444, host, () => console.log("listening"));

process.stdin.on("end", () => process.exit());
process.stdin.on("data", () => {
  for (const socket of sockets.splice(0)) socket.destroy();
  console.log("dropped");
});
