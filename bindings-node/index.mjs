export {
  document,
  image,
  MidrunError,
  models,
  ScriptedModel,
  Session,
  SessionStore,
  Supervisor,
  textDelta,
  tool,
} from "./index.js";
