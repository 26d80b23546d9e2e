// Runs set-up when the package is installed. It never fails the install, since launching Python needs no addon, and
// the first use of a tensor says what to run.
import { existsSync } from "node:fs";

const isCheckout = existsSync(new URL("../lib", import.meta.url));
if (!isCheckout) {
  try {
    const { setup } = await import("#lib/addon/setup/setup.js");
    await setup();
  } catch (error) {
    console.error(
      `torch-distributor is installed without its addon. ${/** @type {Error} */ (error).message}`,
    );
  }
}
