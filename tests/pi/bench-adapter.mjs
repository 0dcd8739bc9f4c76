// pi-agent-core for tests/bench. It lives here, beside the packages that it imports.
import { Agent } from "@earendil-works/pi-agent-core";
import { createModels, createProvider } from "@earendil-works/pi-ai";
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";

export function connect(baseUrl, definitions, onDelta) {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const sizes = { contextWindow: 1_000_000, maxTokens: 1000 };
  const names = { id: "scripted", name: "scripted", api: "openai-completions", provider: "bench" };
  const model = { ...names, ...sizes, baseUrl, cost, reasoning: false, input: ["text"] };
  const auth = { apiKey: { name: "bench", resolve: async () => ({ auth: { apiKey: "key" } }) } };
  const models = createModels();
  models.setProvider(createProvider({ id: "bench", baseUrl, auth, models: [model], api: openAICompletionsApi() }));
  const tools = definitions.map(({ name, description, parameters, execute }) => ({
    name,
    label: name,
    description,
    parameters: parameters["~standard"]?.jsonSchema.input({ target: "draft-2020-12" }) ?? parameters,
    execute: async (_id, args) => ({ content: [{ type: "text", text: await execute(args) }], details: {} }),
  }));

  return async (prompt, messages, onOpen) => {
    const agent = new Agent({ initialState: { model, tools, messages }, streamFn: models.streamSimple.bind(models) });
    agent.subscribe((event) => {
      if (event.assistantMessageEvent?.type === "text_delta") onDelta(event.assistantMessageEvent.delta);
    });
    onOpen?.(agent);
    await agent.prompt(prompt);
    return agent.state.messages.at(-1).content[0].text;
  };
}

const fromUser = (text) => ({ role: "user", content: [{ type: "text", text }], timestamp: 1 });

export function toHistory(messages) {
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 0, cost: {} };
  const reply = { api: "openai-completions", provider: "bench", model: "scripted", usage, stopReason: "stop" };
  return messages.map(({ role, content }) => ({
    ...fromUser(content),
    ...(role === "assistant" && { role, ...reply }),
  }));
}

export function correct(run, prompt, arrange) {
  return run(prompt, [], (agent) => arrange((text) => agent.steer(fromUser(text))));
}
