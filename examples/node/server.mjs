// A chat server that any number of processes can run side by side: each request may reach any of them.
//
//   node examples/node/server.mjs [FOLDER | postgresql://…]       MIDRUN_MODEL=provider/id picks a real model
//   curl -N localhost:8000/chats/1/events -H "x-tenant: a"
//   curl localhost:8000/chats/1/messages -H "x-tenant: a" -d '{"text": "Drop the old tables"}'
//   curl localhost:8000/chats/1/answers -H "x-tenant: a" -d '{"toolCallId": "…", "approve": true}'

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { SessionStore } from "midrun";

const standIn = ({ messages }) => (messages.at(-1).role === "user" ? [{ type: "toolCall", name: "drop" }] : ["Done."]);
const drop = {
  name: "drop",
  needsApproval: true,
  execute: (_, { metadata }) => `Dropped ${metadata.tenant}'s old tables`,
};
const store = await SessionStore.open(process.argv[2] ?? "sessions", {
  session: { model: process.env.MIDRUN_MODEL || standIn, tools: [drop] },
});

const routes = {
  "POST messages": (chat, { text, id, now }) =>
    chat.submit(text, { streamingBehavior: now ? "now" : "steer", messageId: id }),
  "POST answers": async (chat, { toolCallId, approve }) => (await chat.resolveCall(toolCallId, { approve })).text,
  "POST stop": (chat) => chat.interrupt(),
};

async function serve(request, response) {
  const [, id, action] = request.url.match(/^\/chats\/([^/]+)\/(\w+)$/) ?? [];
  const tenant = request.headers["x-tenant"]; // A real server takes it from the user's login.
  const route = `${request.method} ${action}`;
  if (!tenant || (route !== "GET events" && !routes[route])) return response.writeHead(tenant ? 404 : 401).end();
  const chat = store.get(decodeURIComponent(id), { metadata: { tenant } });
  if (routes[route]) return response.end(JSON.stringify(await routes[route](chat, await json(request))));
  const gone = new AbortController();
  response.setHeader("content-type", "text/event-stream").on("close", () => gone.abort());
  for await (const event of chat.events({ signal: gone.signal })) response.write(`data: ${JSON.stringify(event)}\n\n`);
  response.end();
}

const STATUS = { metadata_mismatch: 404, not_waiting: 409, no_worker: 503, store: 503, closed: 503 };
const server = createServer((request, response) =>
  serve(request, response).catch(({ code, message }) => {
    if (!response.headersSent) response.statusCode = STATUS[code] ?? 400;
    response.end(JSON.stringify({ code, message }));
  }),
).listen(process.env.PORT ?? 8000, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));

// Closing the store hands its runs to the other workers.
process.once("SIGTERM", () => store.close().then(() => server.close().closeAllConnections()));
