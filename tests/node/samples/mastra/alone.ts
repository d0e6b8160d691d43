// Runs conversations as production would, with no studio.
import { RequestContext } from "@mastra/core/request-context";
import { mastra } from "./app";

for (const [thread, { agent, inputs, metadata }] of JSON.parse(process.argv[2]).entries()) {
  for (const input of inputs) {
    const requestContext = new RequestContext(Object.entries(metadata));
    await mastra
      .getAgent(agent)
      .generate(input, { requestContext, memory: { thread: `t${thread}`, resource: `r${thread}` } });
  }
}
process.exit(0);
