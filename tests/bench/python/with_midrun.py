import midrun


def connect(url, tool, on_delta):
    model = {"api": "openai-completions", "base_url": url, "id": "scripted", "api_key": "key"}

    async def run(prompt):
        async with midrun.Session(model=model, tools=[tool]) as session:
            session.subscribe(lambda event: on_delta(midrun.text_delta(event)))
            return (await session.prompt(prompt)).text

    return run
