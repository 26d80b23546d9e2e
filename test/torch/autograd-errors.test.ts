import * as torch from "torch-distributor/torch";
import { expect, test } from "vitest";

const leaf = () => torch.ones([2], { requiresGrad: true });

function errorOf(action: () => unknown): string {
  try {
    action();
  } catch (error) {
    return (error as Error).stack!;
  }
  return "nothing was thrown";
}

test.each<[string, (loss: torch.Tensor, x: torch.Tensor) => unknown]>([
  ["backward()", (loss) => loss.backward()],
  ["grad()", (loss, x) => torch.autograd.grad(loss, x)],
])("%s gives advice that applies here", (_name, differentiate) => {
  const x = leaf();
  const changed = x.exp();
  const inPlace = errorOf(() => differentiate(changed.add_(1).sum(), x));
  expect(inPlace).toMatch(/modified by an inplace operation.*output 0 of Exp.*ends in an underscore/);
  expect(inPlace).not.toContain("anomaly");

  const loss = x.exp().sum();
  differentiate(loss, x);
  expect(errorOf(() => differentiate(loss, x))).toContain("Specify { retainGraph: true }");
});

test("an input that is not in the graph is answered with the option as it is spelt here", () => {
  expect(() => torch.autograd.grad(leaf().sum(), leaf())).toThrow("Set { allowUnused: true }");
});
