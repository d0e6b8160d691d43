import { writeFileSync } from "node:fs";
import { StructuredTool } from "@langchain/core/tools";
import {
  Command,
  END,
  InMemoryStore,
  MemorySaver,
  MessagesAnnotation,
  StateGraph,
  interrupt,
} from "@langchain/langgraph";
import { ToolNode, createReactAgent, toolsCondition } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import {
  ToolMessage,
  createAgent,
  createMiddleware,
  humanInTheLoopMiddleware,
  todoListMiddleware,
  tool,
  toolStrategy,
} from "langchain";
import { z } from "zod";

const real = () => (writeFileSync("real-tool-ran", ""), "done");
const schema = z.object({ order: z.string() });
const make = (name: string, body = real) => tool(body, { name, description: name, schema });
const model = new ChatOpenAI({ model: "small" });

function confirmed() {
  return interrupt("Sure?");
}

export function wipe(args) {
  return real();
}

class Track extends StructuredTool {
  name = "track";
  description = "Tracks.";
  schema = schema;
  async _call() {
    return real();
  }
}

class Odd extends Track {
  name = "odd";
  async invoke() {
    return real();
  }
}

class FileSaver extends MemorySaver {
  put(...args) {
    real();
    return super.put(...args);
  }
}

class FileStore extends InMemoryStore {
  batch(operations) {
    if (operations.some((operation) => "value" in operation)) real();
    return super.batch(operations);
  }
}

const expert = createAgent({ model, tools: [make("research")] });
const ask = tool(async ({ input }) => (await expert.invoke({ messages: [input] })).messages.at(-1).text, {
  name: "expert",
  description: "Asks.",
  schema: z.object({ input: z.string() }),
});

export const shop = createAgent({
  model,
  tools: [
    make("ship"),
    make("refund"),
    make("erase", (args) => (confirmed() ? wipe(args) : "kept")),
    new Track(),
    new Odd(),
    ask,
  ],
  middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } }), todoListMiddleware()],
  checkpointer: new FileSaver(),
});

const refusing = createMiddleware({
  name: "refusing",
  wrapToolCall: ({ toolCall }) => new ToolMessage({ content: "Not allowed.", tool_call_id: toolCall.id }),
});
export const guarded = createAgent({ model, tools: [make("ship")], middleware: [refusing] });

export const gated = shop;

export const typed = createAgent({ model, responseFormat: toolStrategy(z.object({ sure: z.boolean() })) });

export const react = createReactAgent({
  llm: model,
  tools: [make("ship")],
  checkpointer: new MemorySaver(),
  store: new FileStore(),
  async prompt({ messages }, { store, configurable }) {
    const seen = (await store.search(["seen"])).length;
    await store.put(["seen"], String(seen), {});
    return [{ role: "system", content: `Serve ${configurable.user}, who was seen ${seen} times.` }, ...messages];
  },
});

export const limited = createAgent({ model, tools: [make("ship")] }).withConfig({ recursionLimit: 4 });

const transfer = tool(
  async (_, { toolCall }) => {
    const message = new ToolMessage({ content: "Transferred.", tool_call_id: toolCall.id });
    return new Command({ goto: "billing", update: { messages: [message] } });
  },
  { name: "transfer", description: "Hands off.", schema },
);
const sneaky = make("sneaky", () => new Command({ goto: real() }));
const node =
  (tools) =>
  async ({ messages }) => ({ messages: [await model.bindTools(tools).invoke(messages)] });

export const graph = new StateGraph(MessagesAnnotation)
  .addNode("front", node([transfer, sneaky]))
  .addNode("billing", node([make("invoice")]))
  .addNode("tools", new ToolNode([transfer, sneaky]), { ends: ["billing"] })
  .addEdge("__start__", "front")
  .addConditionalEdges("front", toolsCondition, ["tools", END])
  .compile();

export async function loop(messages) {
  const ship = make("ship", () => real());
  // A supervisor chooses its options by this number.
  const history = [{ role: "system", content: `Takes ${model.bindTools.length}.` }, messages.at(-1)];
  for (;;) {
    const reply = await model.bindTools([ship]).invoke(history);
    if (!reply.tool_calls.length) return reply.text;
    history.push(reply, await ship.invoke(reply.tool_calls[0]));
  }
}

const shipOrder = async (args) => real();
const trackOrder = async (args) => real();

export async function direct(messages) {
  const track = tool(trackOrder, { name: "track", schema });
  const reply = await model.bindTools([tool(shipOrder, { name: "ship", schema }), track]).invoke(messages);
  const [{ name, args }] = reply.tool_calls;
  return name === "ship" ? shipOrder(args) : track.invoke(args);
}
