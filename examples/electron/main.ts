import { join } from "node:path";
import { app, BrowserWindow, ipcMain } from "electron";
import { Trainer } from "./trainer.js";

function openWindow(): void {
  const webPreferences = { preload: join(import.meta.dirname, "preload.cjs") };
  const window = new BrowserWindow({ width: 720, height: 520, webPreferences });
  const trainer = new Trainer((update) => {
    if (!window.isDestroyed()) window.webContents.send("update", update);
  });
  ipcMain.on("start", () => void trainer.start());
  ipcMain.on("cancel", () => trainer.cancel());
  void window.loadFile("page.html");
}

// A job needs no cleaning up here: its ranks end when this process does, however it ends.
app.on("window-all-closed", () => app.quit());
void app.whenReady().then(openWindow);
