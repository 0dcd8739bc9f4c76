// pi-agent-core for tests/bench. It lives here, beside the packages that it imports.
import { Agent } from "@earendil-works/pi-agent-core";
import { createModels, createProvider } from "@earendil-works/pi-ai";
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";

export function connect(baseUrl, { run, ...tool }, onDelta) {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const sizes = { contextWindow: 1_000_000, maxTokens: 1000 };
  const names = { id: "scripted", name: "scripted", api: "openai-completions", provider: "bench" };
  const model = { ...names, ...sizes, baseUrl, cost, reasoning: false, input: ["text"] };
  const auth = { apiKey: { name: "bench", resolve: async () => ({ auth: { apiKey: "key" } }) } };
  const models = createModels();
  models.setProvider(createProvider({ id: "bench", baseUrl, auth, models: [model], api: openAICompletionsApi() }));
  const execute = async (_id, args) => ({ content: [{ type: "text", text: await run(args) }], details: {} });

  return async (prompt) => {
    const tools = [{ ...tool, label: tool.name, execute }];
    const agent = new Agent({ initialState: { model, tools }, streamFn: models.streamSimple.bind(models) });
    agent.subscribe((event) => {
      if (event.assistantMessageEvent?.type === "text_delta") onDelta(event.assistantMessageEvent.delta);
    });
    await agent.prompt(prompt);
    return agent.state.messages.at(-1).content[0].text;
  };
}
