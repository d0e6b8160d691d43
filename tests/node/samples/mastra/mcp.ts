import { createOpenAI } from "@ai-sdk/openai";
import { Agent } from "@mastra/core/agent";
import { MCPClient } from "@mastra/mcp";

const client = new MCPClient({ servers: { shop: { command: "node", args: ["mcp-server.cjs"] } } });
const model = createOpenAI().chat("small");

export const agent = new Agent({
  id: "mcp",
  name: "mcp",
  instructions: "Ship.",
  model,
  tools: await client.listTools(),
});
