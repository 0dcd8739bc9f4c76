const { Session, textDelta } = require("midrun");

exports.connect = (baseUrl, { run, ...tool }, onDelta) => {
  const model = { api: "openai-completions", baseUrl, id: "scripted", apiKey: "key" };
  return async (prompt) => {
    const session = new Session({ model, tools: [{ ...tool, execute: run }] });
    session.subscribe((event) => onDelta(textDelta(event)));
    const { text } = await session.prompt(prompt);
    await session.close();
    return text;
  };
};
