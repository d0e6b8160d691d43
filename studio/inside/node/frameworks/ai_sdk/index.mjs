// The Vercel AI SDK. Its tools have no names of their own, so they are replaced in the map that a generation is given.

import { currentRun, perRun } from "../../run.mjs";
import { declare } from "../../tools.mjs";
import { contextOf } from "../turns.mjs";
import { driveChat, ModelChat } from "./chats.mjs";
import { noteGeneration } from "./generations.mjs";
import { actAsTheClient, MARK, noteTools, replaceTools } from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */
/** @typedef {import("./generations.mjs").Limit} Limit */

const GENERATORS = ["generateText", "streamText", "experimental_streamTextLowMemory"];
const ONE_STEP = { steps: 1, name: "the AI SDK's one step for a call without `stopWhen`" };
const AGENTS_DEFAULT = { steps: 20, name: "ToolLoopAgent's default of 20 steps" };
/** Anthropic's provider asks for structured output through a tool. */
const OUTPUT_TOOLS = ["json"];
/** The limit behind each condition that counts steps. Any other is an end that the app means. @type {WeakMap<object, Limit>} */
const limits = new WeakMap();
/** @type {WeakSet<object>} */
const agentPrototypes = new WeakSet();
/** The runs whose own code writes a UI message stream. @type {WeakSet<Run>} */
export const writingTheirOwnStream = new WeakSet();

/** @param {any} options */
const isStructured = (options) => Boolean(options.output ?? options.experimental_output);

/** @param {any} options @param {Limit} byDefault */
function limitOf({ stopWhen }, byDefault) {
  const counts = [stopWhen].flat().flatMap((condition) => limits.get(condition) ?? []);
  return stopWhen ? counts.toSorted((one, other) => one.steps - other.steps)[0] : byDefault;
}

/** @param {Run} run @param {any} options */
function withMocks(run, options) {
  if (isStructured(options)) declare(run, { outputs: OUTPUT_TOOLS });
  if (!options.tools) return options;
  return { ...options, tools: replaceTools(run, options.tools), headers: { ...options.headers, [MARK]: "yes" } };
}

/** One step is how such a call works, and code is written for that, so `maxSteps` leaves it alone. @param {(options: any) => any} generate @param {any} options */
function generateWithMocks(generate, options) {
  const run = currentRun();
  const result = generate(withMocks(run, options));
  noteGeneration(run, { result, limit: limitOf(options, ONE_STEP), isStructured: isStructured(options) });
  return result;
}

/** The app's own `prepareCall` may bring other tools, so they are replaced after it. @param {any} ai */
function adaptToolLoopAgent({ ToolLoopAgent: { prototype }, stepCountIs }) {
  const { prepareCall } = prototype;
  /** What an agent's latest call in a run was prepared with. */
  const prepared = perRun(() => new Map());
  prototype.prepareCall = async function (/** @type {any} */ options) {
    const run = currentRun();
    const hasTheDefault = !this.settings.stopWhen && !options.stopWhen;
    // The gateway ends the turn at the request after the last step.
    const raised = hasTheDefault && run.maxSteps ? { stopWhen: stepCountIs(run.maxSteps + 1) } : {};
    const call = await prepareCall.call(this, { ...options, ...raised });
    const limit = limitOf(call, ONE_STEP) ?? (hasTheDefault && !run.maxSteps ? AGENTS_DEFAULT : undefined);
    prepared(run).set(this, { limit, isStructured: isStructured(call) });
    return withMocks(run, call);
  };
  for (const method of ["generate", "stream"]) {
    const real = prototype[method];
    prototype[method] = async function (/** @type {any} */ options) {
      const run = currentRun();
      const result = await real.call(this, options);
      noteGeneration(run, { result, ...prepared(run).get(this) });
      return result;
    };
  }
}

/** That of version 5 only passes its settings on. @param {any} ai */
function adaptEarlyAgent({ Experimental_Agent: { prototype } }) {
  for (const method of ["generate", "stream"]) {
    const real = prototype[method];
    prototype[method] = function (/** @type {any} */ options) {
      return generateWithMocks(real.bind(this), { ...this.settings, ...options });
    };
  }
}

/** @param {any} ai */
function adaptAgents(ai) {
  const prototype = (ai.ToolLoopAgent ?? ai.Experimental_Agent)?.prototype;
  if (!prototype || agentPrototypes.has(prototype)) return;
  agentPrototypes.add(prototype);
  if (!ai.ToolLoopAgent) adaptEarlyAgent(ai);
  else if (prototype.prepareCall) adaptToolLoopAgent(ai);
}

/** @param {any} ai */
function shimsFor(ai) {
  const shims = { ...ai };
  /** @param {string[]} names @param {(real: (...args: any[]) => any, first: any, name: string) => unknown} call */
  const shim = (names, call) => {
    for (const name of names.filter((each) => each in ai))
      shims[name] = (/** @type {any} */ first) => call(ai[name], first, name);
  };
  shim(GENERATORS, generateWithMocks);
  shim(["generateObject", "streamObject"], (real, options) => {
    declare(currentRun(), { outputs: OUTPUT_TOOLS });
    return real(options);
  });
  shim(["stepCountIs", "isStepCount"], (real, steps, name) => {
    const condition = real(steps);
    limits.set(condition, { steps, name: `the app's \`stopWhen: ${name}(${steps})\`` });
    return condition;
  });
  shim(["createUIMessageStream"], (real, options) => {
    writingTheirOwnStream.add(currentRun());
    return real(options);
  });
  return shims;
}

/** @type {import("../index.mjs").Framework} */
export default {
  adapt(specifier, exports) {
    if (specifier !== "ai") return undefined;
    adaptAgents(exports);
    return shimsFor(exports);
  },

  drive(run, { found: agent }) {
    const isAnAgent = agent?.version === "agent-v1" || (agent && agentPrototypes.has(Object.getPrototypeOf(agent)));
    if (!isAnAgent) return undefined;
    declare(run, { attached: noteTools(run, agent.tools ?? {}) });
    // A class of the app's own may run such calls itself.
    if (agentPrototypes.has(Object.getPrototypeOf(agent))) actAsTheClient(run, agent.tools);
    const context = contextOf(run);
    const hasOptions = agent.settings?.callOptionsSchema || Object.keys(context).length > 0;
    const options = hasOptions ? { options: context } : {};
    return driveChat(run, new ModelChat(run, (messages) => agent.generate({ messages, ...options })));
  },
};
