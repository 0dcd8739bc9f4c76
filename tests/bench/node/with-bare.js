// The floor: it sends as many bytes as a library must, parses nothing, and calls the tool and the listener.
const net = require("node:net");

const OPENING = Buffer.from(`{"tools":"${"x".repeat(13_000)}","messages":[`);
const CLOSING = Buffer.from("]}");

function open({ hostname, port }, onDelta) {
  const socket = net.connect({ host: hostname, port, noDelay: true }).setEncoding("latin1");
  let reply;
  socket.on("data", (chunk) => {
    const data = reply.tail + chunk;
    for (let at = data.indexOf('"tok "'); at >= 0; at = data.indexOf('"tok "', at + 1)) {
      reply.deltas += 1;
      onDelta("tok ");
    }
    if (data.includes("lookup_0")) reply.asks = data.includes("large") ? "large" : "small";
    reply.tail = data.slice(-5);
    if (reply.tail !== "0\r\n\r\n") return;
    socket.unref();
    reply.end(reply);
  });
  return (messages) =>
    new Promise((end) => {
      reply = { tail: "", deltas: 0, end };
      const body = [OPENING, ...messages, CLOSING];
      const length = body.reduce((sum, part) => sum + part.length, 0);
      const head = `POST /v1/chat/completions HTTP/1.1\r\nhost: model\r\ncontent-length: ${length}\r\n\r\n`;
      socket.ref().cork();
      for (const part of [Buffer.from(head), ...body]) socket.write(part);
      socket.uncork();
    });
}

exports.connect = (url, tools, onDelta) => {
  const idle = [];
  return async (prompt, history) => {
    const ask = idle.pop() ?? open(new URL(url), onDelta);
    const messages = [...history, Buffer.from(JSON.stringify({ role: "user", content: prompt }))];
    let reply = await ask(messages);
    while (reply.asks) {
      const content = await tools[0].execute({ name: reply.asks, limit: 5 });
      const result = Buffer.from(`,${JSON.stringify({ role: "tool", content })}`);
      // Small results are joined, since each piece costs a write.
      messages.push(result.length < 1024 ? Buffer.concat([messages.pop(), result]) : result);
      reply = await ask(messages);
    }
    idle.push(ask);
    return "tok ".repeat(reply.deltas) || "done";
  };
};

exports.toHistory = (messages) => [Buffer.from(messages.map((message) => `${JSON.stringify(message)},`).join(""))];
