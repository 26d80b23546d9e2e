export function checkPlatform(): void {
  if (process.platform === "linux" && (process.arch === "x64" || process.arch === "arm64")) return;
  throw new Error(
    `Tensors and process groups need Linux on x64 or arm64, and this is ${process.platform} on ${process.arch}. ` +
      "Run the job in a Linux container, or in WSL.",
  );
}
