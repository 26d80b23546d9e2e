import { contextBridge, ipcRenderer } from "electron";
import type { TrainingApi, Update } from "./api.js";

contextBridge.exposeInMainWorld("training", {
  start: () => ipcRenderer.send("start"),
  cancel: () => ipcRenderer.send("cancel"),
  onUpdate: (listener) => void ipcRenderer.on("update", (_, update: Update) => listener(update)),
} satisfies TrainingApi);
