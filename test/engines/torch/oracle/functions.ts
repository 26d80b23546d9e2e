import * as torch from "torch-distributor/torch";
import { call, clipped, randn, type Row } from "./harness.js";

const { nn } = torch;
const F = torch.nn.functional;

// prettier-ignore
export const functions: Row[] = [
  ["call(F.linear, randn(2, 3), randn(4, 3))", () => call(F.linear, randn(2, 3), randn(4, 3))],
  ["call(F.conv2d, randn(1, 2, 5, 5), randn(3, 2, 2, 2), padding=1)",
    () => call(F.conv2d, randn(1, 2, 5, 5), randn(3, 2, 2, 2), { padding: 1 })],
  ["call(F.max_pool2d, randn(1, 2, 5, 5), 2)", () => call(F.maxPool2d, randn(1, 2, 5, 5), 2)],
  ["call(F.dropout, randn(4, 5), p=0.3, training=False)",
    () => call(F.dropout, randn(4, 5), { p: 0.3, training: false })],
  ["call(F.normalize, randn(4, 5), dim=0)", () => call(F.normalize, randn(4, 5), { dim: 0 })],
  ["call(F.pad, randn(2, 3), (1, 2), value=7)", () => call(F.pad, randn(2, 3), [1, 2], { value: 7 })],
  ["call(F.one_hot, torch.randint(3, [5]), num_classes=4)",
    () => call(F.oneHot, torch.randint(3, [5]), { numClasses: 4 })],
  ["call(F.cosine_similarity, randn(3, 4), randn(3, 4))",
    () => call(F.cosineSimilarity, randn(3, 4), randn(3, 4))],
  ["call(F.interpolate, randn(1, 2, 4), size=7, mode='linear')",
    () => call(F.interpolate, randn(1, 2, 4), { size: 7, mode: "linear" })],
  ["call(F.interpolate, randn(1, 2, 4, 3), scale_factor=(1.5, 2), mode='bicubic')",
    () => call(F.interpolate, randn(1, 2, 4, 3), { scaleFactor: [1.5, 2], mode: "bicubic" })],
  ["call(F.scaled_dot_product_attention, randn(1, 2, 3, 4), randn(1, 2, 3, 4), randn(1, 2, 3, 4), is_causal=True)",
    () => call(F.scaledDotProductAttention, randn(1, 2, 3, 4), randn(1, 2, 3, 4), randn(1, 2, 3, 4), { isCausal: true })],

  ["nn.init.uniform_(randn(3, 4), -2, 5)", () => nn.init.uniform_(randn(3, 4), -2, 5)],
  ["nn.init.normal_(randn(3, 4), std=0.02, generator=torch.Generator().manual_seed(3))",
    () => nn.init.normal_(randn(3, 4), { std: 0.02, generator: new torch.Generator().manualSeed(3) })],
  ["nn.init.constant_(randn(3), 0.5)", () => nn.init.constant_(randn(3), 0.5)],
  ["nn.init.eye_(randn(3, 4))", () => nn.init.eye_(randn(3, 4))],
  ["nn.init.xavier_uniform_(randn(3, 4, 2), gain=nn.init.calculate_gain('tanh'))",
    () => nn.init.xavierUniform_(randn(3, 4, 2), { gain: nn.init.calculateGain("tanh") })],
  ["nn.init.xavier_normal_(randn(3, 4))", () => nn.init.xavierNormal_(randn(3, 4))],
  ["nn.init.kaiming_uniform_(randn(3, 4), a=0.2)", () => nn.init.kaimingUniform_(randn(3, 4), { a: 0.2 })],
  ["nn.init.kaiming_normal_(randn(3, 4, 2, 2), mode='fan_out', nonlinearity='relu')",
    () => nn.init.kaimingNormal_(randn(3, 4, 2, 2), { mode: "fan_out", nonlinearity: "relu" })],
  ["nn.init.orthogonal_(randn(3, 2, 2), 2)", () => nn.init.orthogonal_(randn(3, 2, 2), 2)],
  ["nn.init.orthogonal_(randn(5, 3))", () => nn.init.orthogonal_(randn(5, 3))],

  ["clipped(lambda p: nn.utils.clip_grad_norm_(p, 1))", () => clipped((p) => nn.utils.clipGradNorm_(p, 1))],
  ["clipped(lambda p: nn.utils.clip_grad_norm_(p, max_norm=1000))",
    () => clipped((p) => nn.utils.clipGradNorm_(p, { maxNorm: 1000 }))],
  ["clipped(lambda p: nn.utils.clip_grad_norm_(p, 0.5, norm_type=torch.inf))",
    () => clipped((p) => nn.utils.clipGradNorm_(p, 0.5, { normType: Infinity }))],
  ["clipped(lambda p: nn.utils.clip_grad_value_(p, 0.5))",
    () => clipped((p) => nn.utils.clipGradValue_(p, 0.5))],
  ["nn.utils.parameters_to_vector(nn.Linear(2, 3).parameters())",
    () => nn.utils.parametersToVector(new nn.Linear(2, 3).parameters())],
];
