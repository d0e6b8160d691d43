// Takes the app through the fixtures as its own front end would.
import { run } from "@openai/agents";
import * as app from "./app";

for (const { target, turns, metadata } of JSON.parse(process.argv[2])) {
  let result;
  for (const { input, approve } of turns) {
    if (target === "streamed") {
      await app.streamed([{ content: input }]);
      continue;
    }
    const agent = result?.lastAgent ?? app[target];
    result = await run(agent, [...(result?.history ?? []), { role: "user", content: input }], { context: metadata });
    for (const request of result.interruptions) result.state[approve ? "approve" : "reject"](request);
    if (result.interruptions.length) result = await run(agent, result.state);
  }
}
