import type { TrainingApi } from "./api.js";

declare const training: TrainingApi;

const start = document.querySelector<HTMLButtonElement>("#start")!;
const cancel = document.querySelector<HTMLButtonElement>("#cancel")!;
const status = document.querySelector("output")!;
const curve = document.querySelector("polyline")!;
const { width, height } = document.querySelector("svg")!.viewBox.baseVal;
let losses: number[] = [];

function draw(): void {
  const logs = losses.map(Math.log);
  const [top, bottom] = [Math.max(...logs), Math.min(...logs)];
  const x = (index: number) => (width * index) / (logs.length - 1 || 1);
  const y = (log: number) => (height * (top - log)) / (top - bottom || 1);
  curve.setAttribute("points", logs.map((log, index) => `${x(index)},${y(log)}`).join(" "));
}

training.onUpdate((update) => {
  start.disabled = update.type !== "ended";
  cancel.disabled = update.type === "ended";
  switch (update.type) {
    case "started":
      losses = [];
      status.value = "Starting two ranks";
      return draw();
    case "loss":
      losses.push(update.loss);
      status.value = `Step ${update.step}: loss ${update.loss.toFixed(4)}`;
      return draw();
    case "ended":
      status.value = update.message;
  }
});
start.addEventListener("click", () => training.start());
cancel.addEventListener("click", () => training.cancel());
