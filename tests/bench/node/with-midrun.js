const { Session, textDelta } = require("midrun");

exports.connect = (baseUrl, tools, onDelta) => {
  const model = { api: "openai-completions", baseUrl, id: "scripted", apiKey: "key" };
  return async (prompt, messages, onOpen) => {
    const session = new Session({ model, tools, messages });
    session.subscribe((event) => onDelta(textDelta(event)));
    onOpen?.(session);
    const outcome = await session.prompt(prompt);
    await session.close();
    return onOpen ? outcome.messages[4].content[0].text : outcome.text;
  };
};

exports.correct = (run, prompt, arrange) =>
  run(prompt, [], (session) => arrange((text) => session.steer(text, { now: true })));
