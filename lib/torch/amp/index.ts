export { autocast } from "../autocast.js";
export { GradScaler } from "./grad-scaler.js";
