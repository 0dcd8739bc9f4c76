// The npm package's `midrun-rpc`, and a loopback provider whose replies a test gives one by one.

import { on, once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import manifest from "../../package.json" with { type: "json" };

export const cliPath = path.join(import.meta.dirname, "../..", manifest.bin["midrun-rpc"]);

/** `config` is a file of options with that provider as the model, in the folder `dir`. */
export async function startProvider(t, options) {
  const server = http.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const requests = on(server, "request");
  const dir = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "midrun-")));
  const config = path.join(dir, "config.json");
  const model = { api: "openai-completions", baseUrl: `http://127.0.0.1:${server.address().port}/v1`, id: "mock" };
  fs.writeFileSync(config, JSON.stringify({ model, ...options }));
  t.after(() => {
    server.close().closeAllConnections();
    fs.rmSync(dir, { recursive: true, maxRetries: 3 });
  });

  async function nextRequest() {
    const [request, response] = (await requests.next()).value;
    const { messages } = await json(request);
    const send = (delta, reason) => {
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: reason }] })}\n\n`);
      if (reason) response.end("data: [DONE]\n\n");
    };
    const called = (name, index) => ({ index, id: `call_${index}`, function: { name, arguments: "{}" } });
    return {
      messages,
      said: messages.at(-1).content,
      begin: (content) => send({ content }),
      reply: (content, reason = "stop") => send({ content }, reason),
      call: (...names) => send({ tool_calls: names.map(called) }, "tool_calls"),
      refuse: (status, message) => response.writeHead(status).end(JSON.stringify({ error: { message } })),
    };
  }
  return { dir, config, model, nextRequest };
}
