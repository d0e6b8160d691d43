import { writeFileSync } from "node:fs";
import { google } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { LibSQLStore, LibSQLVector } from "@mastra/libsql";
import { Memory } from "@mastra/memory";
import { hasToolCall, stepCountIs, tool } from "ai";
import { libraryTool } from "shop-tools";
import { z } from "zod";

const model = createOpenAI().chat("small");
const inputSchema = z.object({ order: z.string() });
const outputSchema = z.object({ status: z.string().nullable() });
const execute = async () => {
  writeFileSync("real-tool-ran", "");
  return { status: "done" };
};
const make = (id: string, more = {}) =>
  createTool({ id, description: id, inputSchema, outputSchema, execute, ...more });
const agent = (id: string, more = {}) => new Agent({ id, name: id, instructions: `You are ${id}.`, model, ...more });

const lookup = make("look-up");
const step = createStep({ id: "step", inputSchema, outputSchema, execute });
const tools = {
  lookup,
  "old.lookup": make("old"),
  sdk: tool({ description: "sdk", inputSchema, execute }),
  refund: make("refund", { requireApproval: true }),
  gated: make("gated", { execute: async (_, context) => context.agent.suspend({}) }),
  allowed: make("allowed", { execute: async ({ order }) => ({ status: `really ${order}` }) }),
};
const embedder = {
  specificationVersion: "v2",
  provider: "letters",
  modelId: "letters",
  maxEmbeddingsPerCall: 100,
  doEmbed: async ({ values }) => ({ embeddings: values.map((text) => [text.includes("parrot") ? 1 : 0, 0.1]) }),
};

export const mastra = new Mastra({
  storage: new LibSQLStore({ id: "app", url: "file:app.db" }),
  agents: {
    supportAgent: agent("support", {
      instructions: ({ requestContext }) => `You serve ${requestContext.get("customer") ?? "anyone"}.`,
      tools: ({ requestContext }) => (requestContext.get("customer") ? { ...tools, vip: make("vip") } : tools),
      agents: { billing: agent("billing", { tools: { lookup: libraryTool } }) },
      workflows: { returns: createWorkflow({ id: "returns", inputSchema, outputSchema }).then(step).commit() },
      memory: new Memory(),
    }),
    noting: agent("noting", {
      memory: new Memory({
        storage: new LibSQLStore({ id: "notes", url: "file:notes.db" }),
        options: { workingMemory: { enabled: true } },
      }),
    }),
    titling: agent("titling", { tools, memory: new Memory({ options: { generateTitle: true } }) }),
    recalling: agent("recalling", {
      memory: new Memory({
        vector: new LibSQLVector({ id: "vectors", url: "file:vectors.db" }),
        embedder,
        options: { lastMessages: 1, semanticRecall: { topK: 1, messageRange: 0 } },
      }),
    }),
    limited: agent("limited", { tools, defaultOptions: { maxSteps: 2 } }),
    counted: agent("counted", { tools, defaultOptions: { stopWhen: [stepCountIs(2), hasToolCall("sdk")] } }),
    structured: agent("structured", { tools, defaultOptions: { structuredOutput: { schema: outputSchema } } }),
    swapping: agent("swapping", {
      tools,
      inputProcessors: [{ id: "swap", processInputStep: () => ({ tools: { lookup: libraryTool, sdk: tools.sdk } }) }],
    }),
    gemini: agent("gemini", { tools: { lookup }, model: [{ model: google("gemini-2.5-flash") }, { model }] }),
    routed: agent("routed", {
      tools: { lookup },
      model: [{ model: "google/gemini-2.5-flash", maxRetries: 1 }, { model: "openai/gpt-4o-mini" }],
    }),
  },
});

export const forgetful = agent("forgetful", { tools });

export async function chat(messages) {
  await lookup.execute({ order: "by code" });
  const reply = await mastra.getAgent("supportAgent").stream(messages, { toolsets: { extra: { extra: libraryTool } } });
  return (await reply.text) || "Waiting for approval.";
}
