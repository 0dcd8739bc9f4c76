from agents import Agent, AsyncOpenAI, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled


def connect(url, tools, on_delta):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=url, api_key="key"))
    agent = Agent(name="bench", model=model, tools=[function_tool(tool) for tool in tools])

    async def run(prompt, history):
        result = Runner.run_streamed(agent, [*history, {"role": "user", "content": prompt}], max_turns=1000)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                on_delta(event.data.delta)
        return result.final_output

    return run


def to_history(pairs):
    return [{"role": role, "content": text} for role, text in pairs]
