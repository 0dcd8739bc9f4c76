import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { jsonSchema, stepCountIs, streamText, tool } from "ai";

export function connect(baseURL, definitions, onDelta) {
  const model = createOpenAICompatible({ name: "bench", baseURL, apiKey: "key" })("scripted");
  const describe = ({ name, description, parameters, execute }) => [
    name,
    tool({ description, inputSchema: parameters["~standard"] ? parameters : jsonSchema(parameters), execute }),
  ];
  const tools = Object.fromEntries(definitions.map(describe));
  return async (prompt, history) => {
    const messages = [...history, { role: "user", content: prompt }];
    let text = "";
    for await (const delta of streamText({ model, tools, messages, stopWhen: stepCountIs(1000) }).textStream) {
      onDelta(delta);
      text += delta;
    }
    return text;
  };
}
