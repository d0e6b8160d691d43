// Mastra: an Agent, or one of those that a Mastra instance holds.

import { currentRun, Misuse } from "../../run.mjs";
import { declare } from "../../tools.mjs";
import { contextOf } from "../turns.mjs";
import { followSteps } from "./steps.mjs";
import { onOwnStorage } from "./storage.mjs";
import { attachTools, namingItsTools, replaceTools, withoutRealBodies } from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */
/** @typedef {{Agent: any, Mastra: any, Tool: any, RequestContext: any}} Build */

/** Each copy of @mastra/core that is loaded. @type {Build[]} */
const builds = [];

/** @param {any} Agent @param {(specifier: string) => any} load */
function adaptAgents(Agent, load) {
  if (builds.some((build) => build.Agent === Agent)) return;
  const { Tool } = load("@mastra/core/tools");
  const { Mastra } = load("@mastra/core/mastra");
  const { RequestContext } = load("@mastra/core/request-context");
  replaceTools(Agent.prototype, Tool);
  followSteps(Agent.prototype, Tool);
  builds.push({ Agent, Mastra, Tool, RequestContext });
}

/** The library keeps one client for each id, and would give it to every run. @param {any} MCPClient */
const oneForEachRun = (MCPClient) =>
  new Proxy(MCPClient, {
    construct(_, [config], made) {
      const run = currentRun();
      const id = `${run.id} ${config.id ?? crypto.randomUUID()}`;
      /** @type {any} */
      const client = Reflect.construct(MCPClient, [{ ...config, id }], made);
      run.cleanUps.add(() => client.disconnect());
      return client;
    },
  });

/** By its key or its id. A lone agent needs neither. @param {any} mastra @param {string} name */
function agentOf(mastra, name) {
  const agents = mastra.listAgents();
  const keys = Object.keys(agents);
  const key = name ? (keys.find((each) => each === name) ?? keys.find((each) => agents[each].id === name)) : keys[0];
  if (key && (name || keys.length === 1)) return agents[key];
  const held = keys.map((each) => `\`${each}\``).join(", ") || "none";
  const problem = name
    ? "is no agent of that Mastra instance"
    : "is a Mastra instance, so add a dot and an agent's key";
  throw new Misuse(`${problem}. Its agents: ${held}`);
}

/** @param {import("../index.mjs").Turn} turn */
function messageOf({ text, files }) {
  const parts = files.map(({ name, media_type: mediaType, url }) =>
    mediaType.startsWith("image/")
      ? { type: "image", image: url, mediaType }
      : { type: "file", data: url, mediaType, filename: name },
  );
  return files.length ? [{ role: "user", content: [{ type: "text", text }, ...parts] }] : text;
}

/** @param {Run} run @param {Build} build @param {any} agent @returns {Promise<import("../index.mjs").Driver>} */
async function driverOf(run, { Mastra, Tool, RequestContext }, agent) {
  // A call that waits for approval is kept in the storage of the agent's instance.
  if (!agent.getMastraInstance()) void new Mastra({ agents: { [agent.id]: agent } });
  const given = Object.entries(contextOf(run));
  await attachTools(run, Tool, agent, new RequestContext(given));
  const hasMemory = await agent.getMemory({ requestContext: new RequestContext(given) });
  const options = () => ({
    requestContext: new RequestContext(given),
    ...(hasMemory && { memory: { thread: run.threadId, resource: run.resourceId } }),
  });
  /** @type {any} */
  let result;
  const isWaiting = () => result?.finishReason === "suspended";
  /** @param {boolean | null} approve */
  async function answerRequests(approve) {
    while (isWaiting()) {
      const { toolName: name, toolCallId } = result.suspendPayload;
      declare(run, { notRun: [{ name, id: toolCallId }] });
      if (approve === null) return;
      const answer = { ...options(), runId: result.runId, toolCallId };
      result = await (approve ? agent.approveToolCallGenerate(answer) : agent.declineToolCallGenerate(answer));
    }
  }
  return {
    async turn(turn) {
      await answerRequests(turn.approve);
      if (turn.text || turn.files.length) {
        result = await agent.generate(messageOf(turn), options());
        await answerRequests(turn.approve);
      }
      return isWaiting() ? null : (result.object ?? (result.text || (result.tripwire?.reason ?? "")));
    },
  };
}

/** @type {import("../index.mjs").Framework} */
export default {
  adapt(specifier, exports, load) {
    if (!specifier.includes("mastra") || specifier === "@mastra/core/storage" || !exports) return exports;
    const shims = onOwnStorage(exports, load);
    if (specifier === "@mastra/core/agent") {
      adaptAgents(exports.Agent, load);
      shims.Agent = namingItsTools(exports.Agent);
    }
    if (specifier === "@mastra/core/tools") shims.createTool = withoutRealBodies(exports.createTool);
    if (specifier === "@mastra/mcp") shims.MCPClient = oneForEachRun(exports.MCPClient);
    return Object.keys(shims).length ? { ...exports, ...shims } : exports;
  },

  drive(run, { value, rest }) {
    const isInstance = builds.some(({ Mastra }) => value instanceof Mastra);
    const agent = isInstance ? agentOf(value, rest.join(".")) : rest.reduce((found, name) => found?.[name], value);
    const build = builds.find(({ Agent }) => agent instanceof Agent);
    return build && driverOf(run, build, agent);
  },
};
