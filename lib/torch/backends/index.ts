export * as cpu from "./cpu.js";
