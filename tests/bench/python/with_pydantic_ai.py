from pydantic_ai import (
    Agent,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def connect(url, tools, on_delta):
    agent = Agent(OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="key")), tools=tools)

    async def run(prompt, history, on_open=None):
        async def listen(context, events):
            nonlocal on_open
            if on_open:
                on_open(context)
                on_open = None
            async for event in events:
                if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    on_delta(event.delta.content_delta)
                elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    on_delta(event.part.content)

        limits = UsageLimits(request_limit=None)
        result = await agent.run(prompt, message_history=history, event_stream_handler=listen, usage_limits=limits)
        return result.output

    return run


def to_history(pairs):
    return [
        ModelRequest([UserPromptPart(text)]) if role == "user" else ModelResponse([TextPart(text)])
        for role, text in pairs
    ]


def correct(run, prompt, arrange):
    return run(prompt, [], lambda context: arrange(context.enqueue))
