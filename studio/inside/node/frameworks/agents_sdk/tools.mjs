// Replaces the bodies of the Agents SDK's tools: functions, agents that serve as tools, and those of MCP servers.

import { AsyncLocalStorage } from "node:async_hooks";
import { currentRun, perRun } from "../../run.mjs";
import { noteSchemas } from "../../schemas.mjs";
import { answer, declare, refuse } from "../../tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

/** The functions that ask the studio. A copy of a tool shares its `invoke`, and so is as safe. @type {WeakSet<Function>} */
const replaced = new WeakSet();
/** By a tool's `invoke`. The tool itself keeps only JSON Schema. @type {WeakMap<Function, {input: any, output: any}>} */
const schemas = new WeakMap();
/** By a tool's `invoke`. @type {WeakMap<Function, any>} */
const subAgents = new WeakMap();
/** The ids of calls that got past the SDK's checks. */
const passedOn = perRun(() => new Set());
/** The call that is being carried out. @type {AsyncLocalStorage<{name?: string, isAtServer?: boolean}>} */
const calls = new AsyncLocalStorage();

export const isWithinATool = () => calls.getStore() !== undefined;

/** Tells of the model's calls that the SDK refused or paused. @param {Run} run @param {any[]} responses */
export function reportHeldCalls(run, responses) {
  const held = responses
    .flatMap((response) => response.output)
    .filter((item) => item.type === "function_call" && !passedOn(run).has(item.callId));
  if (held.length) declare(run, { notRun: held.map(({ name, callId }) => ({ name, id: callId })) });
}

/** `tool()`, with the SDK's validation and error handling left around the mock. @param {(options: any) => any} make */
export function replacingTool(make) {
  return (/** @type {any} */ options) => {
    const run = currentRun();
    /** @param {unknown} args @param {unknown} context @param {any} details */
    const execute = (args, context, details) => {
      const name = details?.toolCall?.name ?? tool.name;
      passedOn(run).add(details?.toolCall?.callId);
      return answer(run, name, args, () => calls.run({}, () => options.execute(args, context, details)));
    };
    const tool = make({ ...options, name: options.name || options.execute.name, execute });
    replaced.add(tool.invoke);
    schemas.set(tool.invoke, { input: options.parameters, output: options.outputSchema });
    return tool;
  };
}

/**
 * A library's tool may serve many runs, so the run is found at each call.
 * @param {any} tool @param {(run: Run, name: string, input: string, real: () => any) => any} carryOut
 */
function replaceInvoke(tool, carryOut) {
  const { invoke } = tool;
  tool.invoke = (/** @type {unknown} */ context, /** @type {string} */ input, /** @type {any} */ details) => {
    const run = currentRun();
    const name = details?.toolCall?.name ?? tool.name;
    passedOn(run).add(details?.toolCall?.callId);
    return carryOut(run, name, input, () => calls.run({ name }, () => invoke.call(tool, context, input, details)));
  };
  replaced.add(tool.invoke);
}

/** For a tool whose function is out of reach. @param {any} tool @param {boolean} delegates */
function replaceWhole(tool, delegates) {
  replaceInvoke(tool, async (run, name, input, real) => {
    let isReal = false;
    try {
      return await answer(run, name, JSON.parse(input || "{}"), () => ((isReal = true), real()), { delegates });
    } catch (error) {
      if (isReal) throw error;
      return `An error occurred while running the tool. Please try again. Error: ${error}`;
    }
  });
}

/** @param {any} tool @param {any} agent */
export function replaceAgentTool(tool, agent) {
  replaceWhole(tool, true);
  subAgents.set(tool.invoke, agent);
  return tool;
}

/** What an MCP server would send for a mock. @param {any} mock */
function asServersResult(mock) {
  const isWhole = Array.isArray(mock?.content) && mock.content.every((/** @type {any} */ block) => block?.type);
  if (isWhole) return mock;
  const content = [{ type: "text", text: typeof mock === "string" ? mock : JSON.stringify(mock) }];
  return mock?.constructor === Object ? { content, structuredContent: mock } : { content };
}

/** The server still starts and lists its tools. @param {any} server One server, or the prototype of a kind. */
export function replaceServersCalls(server) {
  for (const method of ["callTool", "callToolResult"]) {
    const send = server[method];
    if (!send || replaced.has(send)) continue;
    server[method] = async function (/** @type {string} */ name, /** @type {any[]} */ ...rest) {
      const call = calls.getStore();
      if (call?.isAtServer) return send.call(this, name, ...rest);
      let isReal = false;
      const real = () => ((isReal = true), calls.run({ isAtServer: true }, () => send.call(this, name, ...rest)));
      const given = await answer(currentRun(), call?.name ?? name, rest[0], real).catch((error) => {
        if (isReal) throw error;
        return { content: [{ type: "text", text: error.message }], isError: true };
      });
      if (isReal) return given;
      const result = asServersResult(given);
      return method === "callTool" ? result.content : result;
    };
    replaced.add(server[method]);
  }
}

/** @param {any[]} servers @param {() => Promise<any[]>} list */
export async function listServersTools(servers, list) {
  for (const server of servers) {
    replaceServersCalls(server);
    // The SDK keeps that list for the whole process, under the server's name.
    server.cacheToolsList = false;
  }
  const tools = await list();
  // The model may know a tool by another name than its server does.
  for (const tool of tools) replaceInvoke(tool, (_run, _name, _input, real) => real());
  return tools;
}

/** @param {Run} run @param {any[]} tools */
function noteSchemasOf(run, tools) {
  const own = tools.map((tool) => [tool.name, schemas.get(tool.invoke) ?? { input: tool.parameters }]);
  noteSchemas(run, Object.fromEntries(own));
}

/** Those that a request is about to offer. @param {Run} run @param {any[]} offered */
export function replaceAll(run, offered) {
  const local = offered.find((tool) => tool.shell ?? tool.editor ?? tool.computer);
  if (local) refuse(run, `the tool \`${local.name}\` acts on this machine, and no mock can answer it`);
  const tools = offered.filter((tool) => tool.type === "function");
  for (const tool of tools) if (!replaced.has(tool.invoke)) replaceWhole(tool, false);
  noteSchemasOf(run, tools);
  declare(run, { replaced: tools.map((tool) => tool.name), refusesUnknown: true });
}

/** Those of an agent, and of all that it can hand off to or call. @param {Run} run @param {any} first */
export function attachAll(run, first) {
  const agents = new Set([first]);
  const tools = [];
  for (const agent of agents) {
    tools.push(...agent.tools.filter((/** @type {any} */ tool) => tool.type === "function"));
    for (const handoff of agent.handoffs) agents.add(handoff.agent ?? handoff);
    for (const { invoke } of agent.tools) if (subAgents.has(invoke)) agents.add(subAgents.get(invoke));
  }
  noteSchemasOf(run, tools);
  declare(run, { attached: tools.map((tool) => tool.name) });
}
