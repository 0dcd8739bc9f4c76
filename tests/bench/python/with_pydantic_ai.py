from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def connect(url, tool, on_delta):
    agent = Agent(OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="key")), tools=[tool])

    async def listen(_context, events):
        async for event in events:
            if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                on_delta(event.delta.content_delta)
            elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                on_delta(event.part.content)

    async def run(prompt):
        return (
            await agent.run(prompt, event_stream_handler=listen, usage_limits=UsageLimits(request_limit=None))
        ).output

    return run
