export {
  document,
  image,
  MidrunError,
  ScriptedModel,
  Session,
  SessionStore,
  Supervisor,
  textDelta,
  tool,
} from "./index.js";
