/** What the main process tells the page. */
export type Update =
  { type: "started" } | { type: "loss"; step: number; loss: number } | { type: "ended"; message: string };

/** What the page has as `window.training`. */
export interface TrainingApi {
  start: () => void;
  cancel: () => void;
  onUpdate: (listener: (update: Update) => void) => void;
}
