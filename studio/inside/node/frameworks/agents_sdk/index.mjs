// The OpenAI Agents SDK. What an app sets once for its process, such as the default client, holds for its own run only.

import { currentRun, perRun } from "../../run.mjs";
import { declare } from "../../tools.mjs";
import { contextOf, driverOf } from "../turns.mjs";
import * as tools from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

const PACKAGES = ["@openai/agents", "@openai/agents-core", "@openai/agents-openai"];
/** The exports of each build, by its class `Agent`. @type {Map<any, any>} */
const builds = new Map();
/** @type {WeakSet<Function>} */
const providers = new WeakSet();
/** What stands in for the app's sessions, by their ids. */
const sessionsOf = perRun(() => new Map());

/** Each setter that a provider heeds, with the value that it starts at. */
const DEFAULTS = { setDefaultOpenAIClient: undefined, setDefaultOpenAIKey: undefined, setOpenAIAPI: "responses" };
/** Traces go nowhere, and the gateway takes no WebSocket. */
const IGNORED = [
  "setTracingDisabled",
  "addTraceProcessor",
  "setTraceProcessors",
  "setDefaultOpenAITracingExporter",
  "setTracingExportApiKey",
  "setOpenAIResponsesTransport",
];
/** By the name of their setter. @type {() => Record<string, any>} */
const ownSettings = perRun(() => ({ ...DEFAULTS }));
/** @type {any} */
let OpenAIProvider;

/** The SDK's default runner keeps the first provider that it finds, so this one stands for each run's own. */
const defaultProvider = {
  /** @param {string} [name] */
  getModel(name) {
    const own = ownSettings();
    own.setDefaultModelProvider ??= new OpenAIProvider();
    return own.setDefaultModelProvider.getModel(name);
  },
};

/** A provider reads the settings as it is asked for a model, without a pause. @param {any} sdk */
function adaptProvider(sdk) {
  ({ OpenAIProvider } = sdk);
  const { getModel } = OpenAIProvider.prototype;
  OpenAIProvider.prototype.getModel = function (/** @type {unknown[]} */ ...args) {
    for (const setter of Object.keys(DEFAULTS)) sdk[setter](ownSettings()[setter]);
    return getModel.apply(this, args);
  };
}

/** @type {Record<string, Function>} */
const settingsExports = {
  ...Object.fromEntries(IGNORED.map((setter) => [setter, () => {}])),
  ...Object.fromEntries(
    [...Object.keys(DEFAULTS), "setDefaultModelProvider"].map((setter) => [
      setter,
      (/** @type {unknown} */ value) => void (ownSettings()[setter] = value),
    ]),
  ),
  getDefaultOpenAIClient: () => ownSettings().setDefaultOpenAIClient,
};

/** @param {any} agent The prototype of all. */
function adaptAgents(agent) {
  const { asTool, getAllTools, getEnabledHandoffs, getMcpTools } = agent;
  agent.asTool = function (/** @type {unknown} */ options) {
    return tools.replaceAgentTool(asTool.call(this, options), this);
  };
  agent.getMcpTools = function (/** @type {unknown[]} */ ...args) {
    return tools.listServersTools(this.mcpServers, () => getMcpTools.apply(this, args));
  };
  agent.getAllTools = async function (/** @type {unknown[]} */ ...args) {
    const offered = await getAllTools.apply(this, args);
    tools.replaceAll(currentRun(), offered);
    return offered;
  };
  agent.getEnabledHandoffs = async function (/** @type {unknown[]} */ ...args) {
    const handoffs = await getEnabledHandoffs.apply(this, args);
    declare(currentRun(), { handled: handoffs.map((/** @type {any} */ handoff) => handoff.toolName) });
    return handoffs;
  };
}

/** @param {Run} run @param {any} sdk @param {any} session */
async function inMemory(run, sdk, session) {
  if (!session || session.constructor === sdk.MemorySession) return session;
  // To ask this kind for its id would start a conversation at OpenAI.
  const isHosted = session.constructor.name === "OpenAIConversationsSession";
  const id = isHosted ? session : await session.getSessionId();
  const own = sessionsOf(run);
  if (!own.has(id)) own.set(id, new sdk.MemorySession({ sessionId: isHosted ? run.threadId : id }));
  return own.get(id);
}

/** @param {any} sdk */
function adaptRunners(sdk) {
  const { run: start } = sdk.Runner.prototype;
  sdk.Runner.prototype.run = async function (
    /** @type {any} */ agent,
    /** @type {any} */ input,
    /** @type {any} */ given,
  ) {
    const run = currentRun();
    const isOutermost = !tools.isWithinATool();
    /** @param {any} state @param {unknown} [error] */
    const report = (state, error) => {
      if (!state) return;
      const { _modelResponses: responses, _currentTurn: turns, _maxTurns: limit } = state;
      tools.reportHeldCalls(run, responses);
      // The app's `errorHandlers` may have turned the error into an answer.
      const isAtTheLimit = error instanceof sdk.MaxTurnsExceededError || turns > (limit ?? Infinity);
      if (isOutermost && isAtTheLimit) declare(run, { stoppedAt: `the Agents SDK's limit of ${limit} turns` });
    };
    const options = { ...given, session: await inMemory(run, sdk, given?.session) };
    // The gateway holds the agent to `maxSteps`.
    if (run.maxSteps && options.maxTurns === undefined && !(input instanceof sdk.RunState)) {
      options.maxTurns = Number.MAX_SAFE_INTEGER;
    }
    sdk.setDefaultModelProvider(defaultProvider);
    const result = await start.call(this, agent, input, options).catch((/** @type {any} */ error) => {
      report(error?.state, error);
      throw error;
    });
    const reportResult = (/** @type {unknown} */ error) => report(result.state, error);
    if (options.stream) result.completed.then(reportResult, reportResult);
    else report(result.state);
    return result;
  };
}

/** Providers refuse a call that has no result, such as one whose request for approval has lapsed. @param {any[]} history */
function withCallsClosed(history) {
  const answered = new Set(history.filter((item) => item.type === "function_call_result").map((item) => item.callId));
  const open = history.filter((item) => item.type === "function_call" && !answered.has(item.callId));
  const refusal = { type: "function_call_result", status: "completed", output: "The call was not approved." };
  return [...history, ...open.map(({ name, callId }) => ({ ...refusal, name, callId }))];
}

/** @param {import("../index.mjs").Turn} turn */
function messageOf({ text, files }) {
  const parts = files.map(({ name, media_type, url }) =>
    media_type.startsWith("image/")
      ? { type: "input_image", image: url }
      : { type: "input_file", file: url, filename: name },
  );
  return { type: "message", role: "user", content: files.length ? [{ type: "input_text", text }, ...parts] : text };
}

/** @param {Run} run @param {any} sdk @param {any} first */
function converse(run, sdk, first) {
  const context = contextOf(run);
  /** @type {any} */
  let result;
  /** @param {unknown} input */
  async function proceed(input) {
    result = await sdk.run(result?.lastAgent ?? first, input, { context }).catch((/** @type {any} */ error) => {
      if (!(error instanceof sdk.MaxTurnsExceededError)) throw error;
      const { history, lastAgent } = new sdk.RunResult(error.state);
      return { history, lastAgent };
    });
  }
  return driverOf({
    send: (turn) => proceed([...withCallsClosed(result?.history ?? []), messageOf(turn)]),
    answer(approve) {
      for (const request of result.interruptions) result.state[approve ? "approve" : "reject"](request);
      return proceed(result.state);
    },
    isWaiting: () => Boolean(result?.interruptions?.length),
    output: () => result?.finalOutput,
  });
}

/** @type {import("../index.mjs").Framework} */
export default {
  adapt(specifier, sdk) {
    if (!PACKAGES.includes(specifier)) return undefined;
    if (sdk.Agent && !builds.has(sdk.Agent)) {
      builds.set(sdk.Agent, sdk);
      sdk.setTracingDisabled(true);
      adaptAgents(sdk.Agent.prototype);
      adaptRunners(sdk);
      const servers = [sdk.MCPServerStdio, sdk.MCPServerStreamableHttp, sdk.MCPServerSSE];
      for (const kind of servers) if (kind) tools.replaceServersCalls(kind.prototype);
    }
    if (sdk.OpenAIProvider && !providers.has(sdk.OpenAIProvider)) {
      providers.add(sdk.OpenAIProvider);
      adaptProvider(sdk);
    }
    const own = {
      ...settingsExports,
      tool: tools.replacingTool(sdk.tool),
      getAllMcpTools: (/** @type {any} */ servers, /** @type {unknown[]} */ ...rest) =>
        tools.listServersTools(servers.mcpServers ?? servers, () => sdk.getAllMcpTools(servers, ...rest)),
    };
    return { ...sdk, ...Object.fromEntries(Object.entries(own).filter(([name]) => name in sdk)) };
  },

  drive(run, { found: agent }) {
    const sdk = [...builds.values()].find(({ Agent }) => agent instanceof Agent);
    if (!sdk) return undefined;
    tools.attachAll(run, agent);
    return converse(run, sdk, agent);
  },
};
