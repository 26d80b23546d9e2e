/** The Python that has the peers installed. */
export function peerPython(): string {
  const python = process.env.TORCH_DISTRIBUTOR_TEST_PYTHON;
  if (!python) throw new Error("This benchmark needs PyTorch in Python. Run it with `npm run bench`.");
  return python;
}
