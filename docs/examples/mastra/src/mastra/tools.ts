import { createTool } from "@mastra/core/tools";
import { z } from "zod";

const orders = "https://shop.example/orders";

export const lookupOrder = createTool({
  id: "lookup-order",
  description: "Find an order by its number.",
  inputSchema: z.object({ order: z.string() }),
  outputSchema: z.object({ status: z.enum(["packing", "shipped", "lost"]), carrier: z.string().nullable() }),
  execute: async ({ order }) => (await fetch(`${orders}/${order}`)).json(),
});

export const refund = createTool({
  id: "refund",
  description: "Refund an order in full.",
  inputSchema: z.object({ order: z.string() }),
  outputSchema: z.object({ amount: z.number() }),
  requireApproval: true,
  execute: async ({ order }) => (await fetch(`${orders}/${order}/refund`, { method: "POST" })).json(),
});
