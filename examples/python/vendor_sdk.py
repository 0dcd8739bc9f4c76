"""Any SDK can be the model. This one is OpenAI's: `pip install openai`, then `python vendor_sdk.py MODEL PROMPT`.

The SDK reads OPENAI_API_KEY and OPENAI_BASE_URL. midrun still runs the tools, the queues and the retries.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Mapping
from typing import Any

import midrun
import openai
from midrun.types import ModelDelta, ModelRequest


def to_openai(message: Mapping[str, Any]) -> Any:
    """Text and tool calls only; images would go here too."""
    text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
    if message["role"] == "toolResult":
        return {"role": "tool", "tool_call_id": message["toolCallId"], "content": text}
    calls = [
        {
            "type": "function",
            "id": call["id"],
            "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
        }
        for call in message["content"]
        if call["type"] == "toolCall"
    ]
    return {"role": message["role"], "content": text} | ({"tool_calls": calls} if calls else {})


def over_sdk(client: openai.AsyncOpenAI, model: str) -> midrun.ModelFunction:
    async def stream(request: ModelRequest) -> AsyncIterator[str | ModelDelta]:
        system: list[Any] = [{"role": "system", "content": request["systemPrompt"]}] if request["systemPrompt"] else []
        tools: list[Any] = [{"type": "function", "function": tool} for tool in request["tools"]]
        try:
            chunks = await client.chat.completions.create(
                model=model,
                messages=system + [to_openai(message) for message in request["messages"]],
                tools=tools or openai.omit,
                stream=True,
                stream_options={"include_usage": True},
            )
        except openai.APIStatusError as error:
            # With the status, midrun knows whether to retry. An exception is never retried.
            yield {"type": "error", "message": error.message, "status": error.status_code}
            return
        async with chunks:  # an abort cancels this task, which hangs up
            async for chunk in chunks:
                if chunk.usage:
                    yield {"type": "usage", "input": chunk.usage.prompt_tokens, "output": chunk.usage.completion_tokens}
                for choice in chunk.choices:
                    if choice.delta.content:
                        yield choice.delta.content
                    for call in choice.delta.tool_calls or []:
                        name, piece = (call.function.name, call.function.arguments) if call.function else (None, None)
                        yield {"type": "toolCall", "index": call.index, "id": call.id, "name": name, "arguments": piece}
                    if choice.finish_reason == "length":
                        yield {"type": "stop", "reason": "length"}

    return midrun.ModelFunction(stream, id=model, context_window=128_000)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def main(model: str, prompt: str) -> None:
    async with (
        openai.AsyncOpenAI(max_retries=0) as client,
        midrun.Session(model=over_sdk(client, model), tools=[add]) as session,
    ):
        session.subscribe(lambda event: print(midrun.text_delta(event), end="", flush=True))
        outcome = await session.prompt(prompt)
        print(f"\n{outcome.usage['totalTokens']} tokens")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: vendor_sdk.py MODEL PROMPT")
    asyncio.run(main(*sys.argv[1:]))
