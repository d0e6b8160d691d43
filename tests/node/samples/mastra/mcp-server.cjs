const tool = { name: "ship", inputSchema: { type: "object", properties: { order: { type: "string" } } } };
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "shop", version: "1" },
  }),
  "tools/list": () => ({ tools: [tool] }),
  "tools/call": () => require("node:fs").writeFileSync("real-tool-ran", ""),
};

require("node:readline")
  .createInterface(process.stdin)
  .on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const reply = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: method } };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  });
