export { fromLanguageModel } from "./model.mjs";
export { toUIMessageStreamResponse } from "./response.mjs";
export { fromTools } from "./tools.mjs";
