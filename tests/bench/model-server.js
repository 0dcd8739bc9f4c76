// A Chat Completions server for the benchmarks, cheap enough not to set the pace. The latest prompt names the work.
// It prints its base URL, and ends with its standard input.
const http = require("node:http");

const event = (delta, finish = null) =>
  `data: ${JSON.stringify({ id: "r1", object: "chat.completion.chunk", created: 1, model: "scripted", choices: [{ index: 0, delta, finish_reason: finish }] })}\n\n`;
const usage = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 };
const END = `data: ${JSON.stringify({ id: "r1", object: "chat.completion.chunk", created: 1, model: "scripted", choices: [], usage })}\n\ndata: [DONE]\n\n`;
const TOKEN = event({ content: "tok " });
const OPEN = event({ role: "assistant", content: "" });
const clock = () => Number(process.hrtime.bigint()) / 1e3;
let calls = 0;
/** The waits, in microseconds, from a reply with a call to the next request. */
let gaps = [];
let replied = 0;

function call(response, name) {
  const id = `call_${++calls}`;
  const start = { index: 0, id, type: "function", function: { name: "lookup_0", arguments: "" } };
  const input = name === "plain" ? { name } : { name, limit: 5, filter: { tags: ["a", "b"] } };
  const rest = { index: 0, function: { arguments: JSON.stringify(input) } };
  response.end(OPEN + event({ tool_calls: [start] }) + event({ tool_calls: [rest] }) + event({}, "tool_calls") + END);
  replied = clock();
}

function say(response, text) {
  response.end(OPEN + event({ content: text }) + event({}, "stop") + END);
}

/** Each delta is an HTTP chunk of its own, as a provider's is. */
function stream(response, count, paceMs) {
  response.write(OPEN);
  let left = count;
  const next = () => (left-- > 0 ? response.write(TOKEN) : response.end(event({}, "stop") + END));
  if (!paceMs) {
    while (left >= 0) next();
    return;
  }
  // A crowd's replies must not all tick together.
  setTimeout(() => {
    const timer = setInterval(() => {
      next();
      if (left < 0) clearInterval(timer);
    }, paceMs);
  }, Math.random() * paceMs);
}

function answer({ messages }, response, arrived) {
  const start = messages.findLastIndex((message) => message.role === "user");
  const { content } = messages[start];
  const [job, number] = (typeof content === "string" ? content : content[0].text).split(" ", 2);
  const [count, turns] = [Number(number), messages.slice(start).filter((message) => message.role === "tool").length];
  if (job === "turns") gaps = turns ? [...gaps, arrived - replied] : [];
  if (job === "turns" && turns < count) return call(response, "small");
  if (job === "long" && turns < count) return call(response, "large");
  if (job === "request" && turns === 0) return call(response, "small");
  if (job === "first" && turns === 0) return call(response, "plain");
  if (job === "slow" && turns === 0) return call(response, "slow");
  if (job === "request" || job === "burst") return stream(response, count, 0);
  if (job === "paced") return stream(response, count, 1);
  if (job === "crowd") return stream(response, count, 20);
  if (job === "gap") return say(response, String(gaps.sort((a, b) => a - b)[gaps.length >> 1]));
  if (job === "correction") return say(response, String(arrived));
  return say(response, "done");
}

const server = http.createServer({ keepAliveTimeout: 60_000, noDelay: true }, (request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const arrived = clock();
    response.writeHead(200, { "content-type": "text/event-stream" });
    answer(JSON.parse(Buffer.concat(chunks)), response, arrived);
  });
});
server.listen({ host: "127.0.0.1", port: 0, backlog: 2048 }, () =>
  console.log(`http://127.0.0.1:${server.address().port}/v1`),
);
process.stdin.on("end", () => process.exit()).resume();
