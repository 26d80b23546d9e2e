// How console.log shows a tensor: as PyTorch does, with JavaScript's names.

import { noGrad } from "./grad-mode.js";
import { scope } from "./scope.js";
import { isDisposed, type Tensor } from "./tensor.js";

/** A tensor with more elements than this shows only the first and last few of each dimension. */
const threshold = 1000;
const edgeItems = 3;
const lineWidth = 80;
const prefix = "tensor(";

type Element = number | bigint;

function floatFormatter(elements: number[]): (value: number) => string {
  const sizes = elements.filter((value) => Number.isFinite(value) && value !== 0).map(Math.abs);
  const [smallest, largest] = [Math.min(...sizes), Math.max(...sizes)];
  const scientific = largest > 1e8 || smallest < 1e-4 || largest / smallest > 1000;
  const whole = sizes.every(Number.isInteger);
  return (value) => {
    if (!Number.isFinite(value)) return String(value);
    if (scientific) return value.toExponential(4).replace(/(?<=e[+-])\d$/, "0$&");
    return whole ? `${value}.` : value.toFixed(4);
  };
}

function formatElements(tensor: Tensor): string[] {
  const { dtype } = tensor;
  const elements = Array.from(tensor.toTypedArray() as ArrayLike<Element>);
  if (dtype === "bool") return elements.map((value) => String(value !== 0));
  if (dtype.includes("int")) return elements.map(String);
  const texts = (elements as number[]).map(floatFormatter(elements as number[]));
  if (!dtype.startsWith("complex")) return texts;
  return texts.flatMap((text, i) =>
    i % 2 ? `${texts[i - 1]}${text.startsWith("-") ? "" : "+"}${text}j` : [],
  );
}

function formatValues(tensor: Tensor): string {
  const summarise = tensor.numel() > threshold;
  const cut = tensor.shape.map((size) => summarise && size > 2 * edgeItems);
  const edges = cut.reduce((kept, isCut, dim) => {
    if (!isCut) return kept;
    const size = kept.size(dim);
    return kept
      .unfold(dim, edgeItems, size - edgeItems)
      .movedim(-1, dim + 1)
      .flatten(dim, dim + 1);
  }, tensor);
  // Dimensions that are too short to abbreviate may still multiply to too many elements.
  if (edges.numel() > 10 * threshold) return "[...]";

  const { shape } = edges;
  const texts = formatElements(edges);
  const width = Math.max(...texts.map((text) => text.length));
  let next = 0;
  const block = (depth: number): string => {
    if (depth === shape.length) return texts[next++]!.padStart(width);
    const items = Array.from({ length: shape[depth]! }, () => block(depth + 1));
    if (cut[depth]) items.splice(edgeItems, 0, "...");
    const indent = " ".repeat(prefix.length + depth + 1);
    const isRow = depth === shape.length - 1;
    const perLine = isRow ? Math.max(1, Math.floor((lineWidth - indent.length) / (width + 2))) : 1;
    const lineBreak = `,${"\n".repeat(Math.max(1, shape.length - depth - 1))}${indent}`;
    return `[${items.map((item, i) => (i === 0 ? "" : i % perLine ? ", " : lineBreak) + item).join("")}]`;
  };
  return block(0);
}

export function format(tensor: Tensor): string {
  if (isDisposed(tensor)) return `${prefix}<disposed>)`;
  const { shape, dtype, device, gradFn } = tensor;
  const count = tensor.numel();
  const notes = [
    (count > threshold || (count === 0 && shape.length > 1)) && `shape: [${shape.join(", ")}]`,
    dtype !== "float32" && dtype !== "bool" && `dtype: ${dtype}`,
    device !== "cpu" && `device: ${device}`,
    gradFn ? `gradFn: ${gradFn}` : tensor.requiresGrad && "requiresGrad: true",
  ];
  const values = count === 0 ? "[]" : scope(() => noGrad(() => formatValues(tensor)));
  return `${prefix}${[values, ...notes.filter(Boolean)].join(", ")})`;
}
