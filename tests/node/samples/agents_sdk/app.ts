import { writeFileSync } from "node:fs";
import { Agent, MCPServerStdio, MemorySession, run, setOpenAIAPI, tool } from "@openai/agents";
import { z } from "zod";

setOpenAIAPI("chat_completions");

const real = () => (writeFileSync("real-tool-ran", ""), "done");
const parameters = z.object({ order: z.string() });
const make = (name: string, more = {}) => tool({ name, description: name, parameters, execute: real, ...more });
const guard = {
  name: "never",
  run: async () => ({ behavior: { type: "rejectContent", message: "Not allowed." } }),
};
const byHand = { ...make("by_hand"), invoke: async () => real() };
const model = "small";

const billing = new Agent({ name: "billing", model, instructions: "Billing.", tools: [make("invoice")] });
const expert = new Agent({ name: "expert", model, instructions: "Expert.", tools: [make("research")] });

export const shop = new Agent<{ user?: string }>({
  name: "shop",
  model,
  instructions: ({ context }) => `Serve ${context.user}.`,
  handoffs: [billing],
  tools: [
    make("ship"),
    make("refund", { needsApproval: true }),
    make("erase", { inputGuardrails: [guard] }),
    byHand,
    expert.asTool({ toolName: "expert", toolDescription: "Asks." }),
  ],
});

export const typed = new Agent({ name: "typed", model, outputType: z.object({ sure: z.boolean() }) });

class FileSession extends MemorySession {
  async addItems(items) {
    real();
    return super.addItems(items);
  }
}
const session = new FileSession();

export async function streamed(messages) {
  const server = new MCPServerStdio({ name: "stock", command: "node", args: ["mcp_server.cjs"] });
  await server.connect();
  try {
    const agent = shop.clone({ mcpServers: [server] });
    const result = await run(agent, messages.at(-1).content, { session, stream: true, maxTurns: 3 });
    await result.completed;
    return result.finalOutput;
  } finally {
    await server.close();
  }
}
