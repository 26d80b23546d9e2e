import * as torch from "torch-distributor/torch";
import { layer, randn, type Row } from "./harness.js";

const { nn } = torch;

// prettier-ignore
export const losses: Row[] = [
  ["layer(nn.CrossEntropyLoss(), randn(6, 4), torch.randint(4, [6]))",
    () => layer(new nn.CrossEntropyLoss(), randn(6, 4), torch.randint(4, [6]))],
  ["layer(nn.CrossEntropyLoss(weight=torch.rand([4]), ignore_index=1, label_smoothing=0.1), randn(6, 4, 3), torch.randint(4, [6, 3]))",
    () => layer(new nn.CrossEntropyLoss({ weight: torch.rand([4]), ignoreIndex: 1, labelSmoothing: 0.1 }), randn(6, 4, 3), torch.randint(4, [6, 3]))],
  ["layer(nn.CrossEntropyLoss(reduction='none'), randn(6, 4), torch.rand([6, 4]).softmax(1))",
    () => layer(new nn.CrossEntropyLoss({ reduction: "none" }), randn(6, 4), torch.rand([6, 4]).softmax(1))],
  ["layer(nn.NLLLoss(reduction='sum'), randn(6, 4), torch.randint(4, [6]))",
    () => layer(new nn.NLLLoss({ reduction: "sum" }), randn(6, 4), torch.randint(4, [6]))],
  ["layer(nn.MSELoss(), randn(3, 4), randn(3, 4))", () => layer(new nn.MSELoss(), randn(3, 4), randn(3, 4))],
  ["layer(nn.L1Loss(reduction='sum'), randn(3, 4), randn(3, 4))",
    () => layer(new nn.L1Loss({ reduction: "sum" }), randn(3, 4), randn(3, 4))],
  ["layer(nn.SmoothL1Loss(beta=0.5), randn(3, 4), randn(3, 4))",
    () => layer(new nn.SmoothL1Loss({ beta: 0.5 }), randn(3, 4), randn(3, 4))],
  ["layer(nn.HuberLoss(delta=0.7, reduction='none'), randn(3, 4), randn(3, 4))",
    () => layer(new nn.HuberLoss({ delta: 0.7, reduction: "none" }), randn(3, 4), randn(3, 4))],
  ["layer(nn.BCELoss(weight=torch.rand([4])), torch.rand([3, 4], requires_grad=True), torch.rand([3, 4]))",
    () => layer(new nn.BCELoss({ weight: torch.rand([4]) }), torch.rand([3, 4], { requiresGrad: true }), torch.rand([3, 4]))],
  ["layer(nn.BCEWithLogitsLoss(pos_weight=torch.rand([4])), randn(3, 4), torch.rand([3, 4]))",
    () => layer(new nn.BCEWithLogitsLoss({ posWeight: torch.rand([4]) }), randn(3, 4), torch.rand([3, 4]))],
  ["layer(nn.KLDivLoss(reduction='batchmean'), randn(3, 4), torch.rand([3, 4]))",
    () => layer(new nn.KLDivLoss({ reduction: "batchmean" }), randn(3, 4), torch.rand([3, 4]))],
  ["layer(nn.KLDivLoss(reduction='sum', log_target=True), randn(3, 4), randn(3, 4))",
    () => layer(new nn.KLDivLoss({ reduction: "sum", logTarget: true }), randn(3, 4), randn(3, 4))],

  ["layer(nn.CTCLoss(), randn(9, 2, 5), torch.tensor([[1, 1, 4], [2, -100, 0]]), torch.tensor([9, 6]), torch.tensor([3, 1]))",
    () => layer(new nn.CTCLoss(), randn(9, 2, 5), torch.tensor([[1n, 1n, 4n], [2n, -100n, 0n]]), torch.tensor([9n, 6n]), torch.tensor([3n, 1n]))],
  ["layer(nn.CTCLoss(blank=4, reduction='none', zero_infinity=True), randn(4, 3, 5), torch.tensor([0, 1, 2, 2, 2]), [4, 3, 4], [2, 3, 0])",
    () => layer(new nn.CTCLoss({ blank: 4, reduction: "none", zeroInfinity: true }), randn(4, 3, 5), torch.tensor([0n, 1n, 2n, 2n, 2n]), [4, 3, 4], [2, 3, 0])],
  ["layer(nn.CTCLoss(reduction='sum'), randn(6, 4), torch.tensor([3, 1]), torch.tensor(5), torch.tensor(2))",
    () => layer(new nn.CTCLoss({ reduction: "sum" }), randn(6, 4), torch.tensor([3n, 1n]), torch.tensor(5n), torch.tensor(2n))],
];
