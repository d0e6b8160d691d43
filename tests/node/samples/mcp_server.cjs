// An MCP server with one tool, which leaves a file behind.
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "stock", version: "1" },
  }),
  "tools/list": () => ({
    tools: [{ name: "stock", inputSchema: { type: "object", properties: { order: { type: "string" } } } }],
  }),
  "tools/call": () => {
    require("node:fs").writeFileSync("real-tool-ran", "");
    return { content: [{ type: "text", text: "done" }] };
  },
};
require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const reply = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: method } };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  });
