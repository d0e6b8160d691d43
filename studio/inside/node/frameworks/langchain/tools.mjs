// Replaces the bodies of LangChain's tools, and declares them as a model is given them.

import { currentRun, perRun } from "../../run.mjs";
import { noteSchemas } from "../../schemas.mjs";
import { answer, declare, refuse } from "../../tools.mjs";
import { holdsAGate, isUsedElsewhere, onlyHandsOff } from "./bodies.mjs";
import { beforeEachCall, onConstruction } from "./classes.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

/** Their tools do nothing but move a graph on. */
const STEERING = /[\\/](langgraph-(supervisor|swarm)[\\/]dist[\\/]handoff|middleware[\\/]todoListMiddleware)\.c?js/;
/** The functions that ask the studio. @type {WeakSet<Function>} */
const replaced = new WeakSet();
/** LangChain's own ways into a tool, which all lead to `_call`. @type {WeakSet<Function>} */
const entrances = new WeakSet();
/** What `tool()` was given, by the tool. @type {WeakMap<object, Function>} */
const bodies = new WeakMap();
/** @type {WeakSet<object>} */
const steering = new WeakSet();
/** Whether each name that a run has offered is safe to call. @type {(run: Run) => Map<string, boolean>} */
const offered = perRun(() => new Map());

/** The calls that a run's models have made, since a graph last ended. @type {(run: Run) => {name: string, id?: string}[]} */
const madeCalls = perRun(() => []);

/** @param {(body: Function, fields: unknown) => object} make */
export function notingBodies(make) {
  return (/** @type {Function} */ body, /** @type {unknown} */ fields) => {
    const tool = make(body, fields);
    bodies.set(tool, body);
    return tool;
  };
}

/** @param {any} tool */
const isAHandOff = (tool) => steering.has(tool) || onlyHandsOff(bodies.get(tool) ?? tool.func);

/** @param {any} tool @param {any} mock */
function asReturned(tool, mock) {
  if (tool.responseFormat !== "content_and_artifact") return mock;
  return Object.keys(mock ?? {})
    .sort()
    .join() === "artifact,content"
    ? [mock.content, mock.artifact]
    : [mock, undefined];
}

/** A library's tool may serve many runs, so the run is found at each call. @param {any} tool */
function replace(tool) {
  const method = tool.func && entrances.has(tool._call) ? "func" : "_call";
  const body = tool[method];
  if (replaced.has(body) || isAHandOff(tool)) return;
  tool[method] = async (/** @type {unknown} */ input, /** @type {unknown[]} */ ...rest) => {
    const run = currentRun();
    const args = typeof input === "string" ? { input } : input;
    let isReal = false;
    const real = () => ((isReal = true), body.call(tool, input, ...rest));
    const isPause = (/** @type {any} */ error) => Boolean(error?.interrupts);
    const given = await answer(run, tool.name, args, real, { isPause }).finally(() => {
      if (isReal || !holdsAGate(run, bodies.get(tool) ?? body)) return;
      refuse(
        run,
        `the body of \`${tool.name}\` holds a gate, \`interrupt\`, which its mock would skip. List the tool in ` +
          "`passthrough`, and mock the function that the gate guards, as a tool with a `function`",
      );
    });
    return isReal ? given : asReturned(tool, given);
  };
  replaced.add(tool[method]);
}

/** @param {any} tool */
function kindOf(tool) {
  if (replaced.has(tool.invoke)) return "replaced";
  if (!entrances.has(tool.invoke) || !entrances.has(tool.call)) return undefined;
  if (isAHandOff(tool)) return "handled";
  replace(tool);
  return "replaced";
}

/** Plain schemas, and classes with a way in of their own, stay undeclared. @param {Run} run @param {any[]} tools */
export function declareTools(run, tools) {
  const safety = offered(run);
  const named = tools.filter((tool) => typeof tool?.name === "string" && tool.invoke);
  for (const tool of named) {
    const isSafe = Boolean(kindOf(tool));
    if (safety.get(tool.name) === !isSafe) {
      refuse(run, `two tools are named \`${tool.name}\`, and the body of one cannot be replaced. Rename one`);
    }
    safety.set(tool.name, isSafe);
  }
  /** @param {string} kind */
  const namesOf = (kind) => named.filter((tool) => kindOf(tool) === kind).map((tool) => tool.name);
  if (!named.length) return;
  noteSchemas(run, Object.fromEntries(named.map((tool) => [tool.name, { input: tool.schema }])));
  declare(run, { replaced: namesOf("replaced"), handled: namesOf("handled") });
}

/** A hand-written loop might call a tool's function and not the tool. A graph declares its own. @param {any[]} tools */
function declareOffered(tools) {
  const run = currentRun();
  const isKnown = (/** @type {any} */ tool) => offered(run).has(tool?.name);
  declareTools(
    run,
    tools.filter((tool) => isKnown(tool) || !isUsedElsewhere(run, bodies.get(tool) ?? tool?.func)),
  );
}

/** @param {any} exports Those of `@langchain/core/tools`. */
export function adaptTools({ StructuredTool, Tool, DynamicTool, DynamicStructuredTool, ToolInputParsingException }) {
  const { call } = StructuredTool.prototype;
  // Also for a tool that no model is given, and that the app's code calls.
  StructuredTool.prototype.call = function (/** @type {any} */ input, /** @type {any[]} */ ...rest) {
    const run = currentRun();
    replace(this);
    return call.call(this, input, ...rest).catch((/** @type {unknown} */ error) => {
      const notRun = [{ name: this.name, id: rest[0]?.toolCall?.id }];
      if (error instanceof ToolInputParsingException) declare(run, { notRun });
      throw error;
    });
  };
  for (const { prototype } of [StructuredTool, Tool, DynamicTool, DynamicStructuredTool]) {
    for (const method of ["invoke", "call", "_call"]) if (prototype[method]) entrances.add(prototype[method]);
  }
  onConstruction(StructuredTool, (tool) => STEERING.test(new Error().stack ?? "") && steering.add(tool));
}

/** What `asTool` makes. Only a graph with tools is an agent: any other runnable may do real work itself. @param {any} exports */
export function adaptRunnableTools({ RunnableToolLike: { prototype } }) {
  const { invoke } = prototype;
  prototype.invoke = function (/** @type {any} */ input, /** @type {unknown} */ config) {
    const args = input?.type === "tool_call" ? input.args : input;
    const delegates = toolNodesOf((this.bound.bound ?? this.bound).last).length > 0;
    return answer(currentRun(), this.name, args, () => invoke.call(this, input, config), { delegates });
  };
  replaced.add(prototype.invoke);
}

/** @param {any} graph @returns {{tools: any[]}[]} */
export function toolNodesOf(graph) {
  return Object.values(graph?.nodes ?? {})
    .map((/** @type {any} */ node) => node.bound)
    .flatMap((runnable) => (Array.isArray(runnable?.tools) ? [runnable] : toolNodesOf(runnable)));
}

/** A call of a tool node's tool that has not asked for its result by now was refused or paused. @param {Run} run @param {any} graph */
export function reportHeldCalls(run, graph) {
  const names = new Set(toolNodesOf(graph).flatMap((node) => node.tools.map((tool) => tool.name)));
  const calls = madeCalls(run)
    .splice(0)
    .filter(({ name }) => names.has(name));
  if (calls.length) declare(run, { notRun: calls.map(({ name, id }) => ({ name, id })) });
}

/** Each provider has a `bindTools` of its own. @param {any} exports */
export function adaptModels({ BaseChatModel }) {
  onConstruction(BaseChatModel, (model) => {
    const kind = Object.getPrototypeOf(model);
    beforeEachCall(kind, "bindTools", (_, tools) => declareOffered(tools));
    beforeEachCall(kind, "withStructuredOutput", (_, schema, options) => {
      declare(currentRun(), { outputs: [options?.name ?? schema?.name ?? schema?.title ?? "extract"] });
    });
  });
  const { invoke } = BaseChatModel.prototype;
  BaseChatModel.prototype.invoke = async function (/** @type {unknown[]} */ ...args) {
    const run = currentRun();
    const reply = await invoke.apply(this, args);
    madeCalls(run).push(...(reply.tool_calls ?? []));
    return reply;
  };
  beforeEachCall(BaseChatModel.prototype, "_separateRunnableConfigFromCallOptionsCompat", (model, options) => {
    declareOffered(options?.tools ?? model.defaultOptions?.tools ?? []);
  });
}

/** How many output tools each run has named. @type {WeakMap<Run, number>} */
const outputTools = new WeakMap();

/** LangChain numbers these through the whole process, so no request would be the same twice. @param {any} ToolStrategy */
export function adaptOutputTools(ToolStrategy) {
  const { fromSchema } = ToolStrategy;
  ToolStrategy.fromSchema = (/** @type {unknown[]} */ ...args) => {
    const run = currentRun();
    const strategy = fromSchema.apply(ToolStrategy, args);
    if (/^extract-\d+$/.test(strategy.name)) {
      outputTools.set(run, (outputTools.get(run) ?? 0) + 1);
      strategy.tool.function.name = `extract-${outputTools.get(run)}`;
    }
    declare(run, { outputs: [strategy.name] });
    return strategy;
  };
}
