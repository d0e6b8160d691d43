import { google } from "@ai-sdk/google";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { LibSQLStore } from "@mastra/libsql";
import { Memory } from "@mastra/memory";
import { lookupOrder, refund } from "./tools";

const supportAgent = new Agent({
  id: "support",
  name: "Support",
  instructions: "You help a shop's customers. Look an order up before you answer. Refund only an order that is lost.",
  model: [{ model: google("gemini-2.5-flash") }, { model: "openai/gpt-5-mini" }],
  tools: { lookupOrder, refund },
  memory: new Memory(),
});

export const mastra = new Mastra({
  agents: { supportAgent },
  storage: new LibSQLStore({ id: "shop", url: "file:shop.db" }),
});
