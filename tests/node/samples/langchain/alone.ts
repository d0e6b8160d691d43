// Takes the app through the fixtures as its own front end would.
import { Command } from "@langchain/langgraph";
import * as app from "./app";

for (const [index, { target, turns, metadata }] of JSON.parse(process.argv[2]).entries()) {
  const config = { configurable: { ...metadata, thread_id: String(index) } };
  for (const { input, approve } of turns) {
    const messages = [{ role: "user", content: input }];
    const result = await (target === "loop" ? app.loop(messages) : app[target].invoke({ messages }, config));
    const resume = { decisions: [{ type: approve ? "approve" : "reject" }] };
    if (result.__interrupt__) await app[target].invoke(new Command({ resume }), config);
  }
}
