import midrun


def connect(url, tools, on_delta):
    model = {"api": "openai-completions", "base_url": url, "id": "scripted", "api_key": "key"}

    async def run(prompt, history, on_open=None):
        async with midrun.Session(model=model, tools=tools, messages=history) as session:
            session.subscribe(lambda event: on_delta(midrun.text_delta(event)))
            if on_open:
                on_open(session)
            outcome = await session.prompt(prompt)
            return outcome.messages[4]["content"][0]["text"] if on_open else outcome.text

    return run


def to_history(pairs):
    return [{"role": role, "content": text} for role, text in pairs]


def correct(run, prompt, arrange):
    return run(prompt, [], lambda session: arrange(lambda text: session.steer(text, now=True)))
