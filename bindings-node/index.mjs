export { document, image, MidrunError, ScriptedModel, Session, Supervisor, textDelta, tool } from "./index.js";
