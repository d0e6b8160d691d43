// CommonJS, and on the default API, in a process where another app chooses Chat Completions.
const { Agent, OpenAIProvider, tool } = require("@openai/agents");

const parameters = { type: "object", properties: { order: { type: "string" } }, additionalProperties: false };
const execute = () => require("node:fs").writeFileSync("real-tool-ran", "");
const instructions = async () => (await new OpenAIProvider().getModel("small")).constructor.name;
const tools = [tool({ name: "ship", parameters, execute })];
exports.other = new Agent({ name: "other", model: "small", instructions, tools });
