from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent


def connect(url, tools, on_delta):
    agent = Agent(model=OpenAIChat(id="scripted", base_url=url, api_key="key"), tools=tools, telemetry=False)

    async def run(prompt, history):
        pieces = []
        async for event in agent.arun([*history, Message(role="user", content=prompt)], stream=True):
            if isinstance(event, RunContentEvent) and event.content:
                on_delta(event.content)
                pieces.append(event.content)
        return "".join(pieces)

    return run


def to_history(pairs):
    return [Message(role=role, content=text) for role, text in pairs]
