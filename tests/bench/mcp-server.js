// An MCP server on standard input and output, with that many tools:  mcp-server.js COUNT
const inputSchema = { type: "object", properties: { name: { type: "string" } } };
const tools = Array.from({ length: Number(process.argv[2]) }, (_, at) => ({ name: `look_${at}`, inputSchema }));
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "bench", version: "1" },
  }),
  "tools/list": () => ({ tools }),
  "tools/call": () => ({ content: [{ type: "text", text: "ok" }] }),
};

require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const answer = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: method } };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
  });
