// Mastra: an Agent, or one of those that a Mastra instance holds.
// Its loop is followed for the tools of each step, the limit that ends it, and what it starts in the background.

import { currentRun, Misuse } from "../../run.mjs";
import { declare } from "../../tools.mjs";
import { contextOf, driverOf } from "../turns.mjs";
import { onOwnStorage } from "./storage.mjs";
import { attachTools, namingItsTools, patch, replaceTools, toolsForStep, withoutRealBodies } from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */
/** @typedef {{Agent: any, Mastra: any, Tool: any, RequestContext: any}} Build */

/** Each copy of @mastra/core that is loaded. @type {Build[]} */
const builds = [];

const DEFAULT_STEPS = 5;
/** The title that a run's agent is writing. @type {WeakMap<Run, Promise<unknown>>} */
const titles = new WeakMap();

/** Unlike `hasToolCall`, a limit holds whatever the steps did. @param {Function} condition @param {unknown[]} steps */
async function isALimit(condition, steps) {
  const blank = steps.map(() => ({ text: "", content: [], toolCalls: [], toolResults: [], usage: {} }));
  return Promise.resolve({ steps: blank })
    .then((given) => condition(given))
    .catch(() => false);
}

/** The limit that these steps have reached, if any. @param {Run} run @param {any} loop @param {unknown[]} steps */
async function limitReached(run, { maxSteps, stopWhen }, steps) {
  const count = `${steps.length} step${steps.length === 1 ? "" : "s"}`;
  if (maxSteps && steps.length >= maxSteps) return `the app's \`maxSteps\` of ${count}`;
  for (const condition of [stopWhen ?? []].flat()) {
    if (await isALimit(condition, steps)) return `the app's \`stopWhen\`, after ${count}`;
  }
  const hasDefault = !maxSteps && !stopWhen && !run.maxSteps;
  return hasDefault && steps.length >= DEFAULT_STEPS ? `Mastra's default of ${count}` : undefined;
}

/** @param {Run} run @param {any} Tool @param {any} loop What Mastra starts its loop with. */
function followed(run, Tool, loop) {
  const { prepareStep, onFinish } = loop.options ?? {};
  const options = {
    ...loop.options,
    /** It runs after every processor. @param {any} step */
    async prepareStep(step) {
      // The last step is over, so Mastra has refused those of its calls that have not run.
      const calls = (step.steps?.at(-1)?.toolCalls ?? []).map((/** @type {any} */ call) => call.payload ?? call);
      const notRun = calls.map((/** @type {any} */ call) => ({ name: call.toolName, id: call.toolCallId }));
      if (notRun.length) declare(run, { notRun });
      const prepared = await prepareStep?.(step);
      const tools = toolsForStep(run, Tool, prepared?.tools ?? step.tools);
      return tools ? { ...prepared, tools } : prepared;
    },
    /** @param {any} result */
    async onFinish(result) {
      const isCalling = result.steps?.at(-1)?.toolCalls?.length && result.finishReason !== "suspended";
      const stoppedAt = isCalling && (await limitReached(run, loop, result.steps));
      if (stoppedAt) declare(run, { stoppedAt });
      await onFinish?.(result);
      // Left to itself, its request would fall into any later turn, or none.
      if (loop.threadId) await titles.get(run);
    },
  };
  // The gateway ends a turn at the suite's `maxSteps`.
  const isLifted = run.maxSteps && !loop.maxSteps && !loop.stopWhen;
  return { ...loop, options, ...(isLifted && { stopWhen: () => false }) };
}

/** @param {any} prototype Of `Agent`. @param {any} Tool */
function followSteps(prototype, Tool) {
  patch(prototype, "getLLM", async (run, _agent, real, options) => {
    const llm = await real(options);
    const stream = llm.stream.bind(llm);
    // The loop of AI SDK 4 models takes other arguments, and the app sets its limit.
    llm.stream = (/** @type {any} */ loop, /** @type {unknown[]} */ ...rest) =>
      stream(loop.messageList ? followed(run, Tool, loop) : loop, ...rest);
    return llm;
  });
  patch(prototype, "genTitle", (run, _agent, real, ...args) => {
    const title = real(...args);
    titles.set(run, Promise.allSettled([title]));
    return title;
  });
  // An agent's live scorers sample at random, and would pay for a judge that no fixture asks for.
  prototype.listScorers = async () => ({});
}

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
async function converse(run, { Mastra, Tool, RequestContext }, agent) {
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
  /** @param {Promise<any>} generating */
  async function proceed(generating) {
    result = await generating;
    if (!isWaiting()) return;
    const { toolName: name, toolCallId: id } = result.suspendPayload;
    declare(run, { notRun: [{ name, id }] });
  }
  return driverOf({
    send: (turn) => proceed(agent.generate(messageOf(turn), options())),
    answer(approve) {
      const answer = { ...options(), runId: result.runId, toolCallId: result.suspendPayload.toolCallId };
      return proceed(approve ? agent.approveToolCallGenerate(answer) : agent.declineToolCallGenerate(answer));
    },
    isWaiting,
    output: () => result.object ?? (result.text || result.tripwire?.reason),
  });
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

  drive(run, { value, rest, found }) {
    const isInstance = builds.some(({ Mastra }) => value instanceof Mastra);
    const agent = isInstance ? agentOf(value, rest.join(".")) : found;
    const build = builds.find(({ Agent }) => agent instanceof Agent);
    return build && converse(run, build, agent);
  },
};
