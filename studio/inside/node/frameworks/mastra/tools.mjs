// Replaces the body of every tool that a Mastra agent can offer its model.

import { currentRun } from "../../run.mjs";
import { noteSchemas, outputSchemaOf } from "../../schemas.mjs";
import { answer, declare, refuse } from "../../tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */
/** @typedef {Record<string, any>} Tools */

const MASTRA_TOOL = Symbol.for("mastra.core.tool.Tool");
/** By a tool's `execute`: what the project gave `createTool`, and the name that an agent knows it by. @type {WeakMap<Function, {body: Function, name: string}>} */
const made = new WeakMap();
/** By a tool's `execute`: how it may be declared. @type {WeakMap<Function, "replaced" | "handled">} */
const trusted = new WeakMap();
/** The agents whose `listTools` replaces bodies. */
const wrapped = new WeakSet();

/** @param {Tools} tools @param {(tool: any, name: string) => any} change @returns {Tools} */
const mapTools = (tools, change) =>
  Object.fromEntries(Object.entries(tools ?? {}).map(([name, tool]) => [name, tool && change(tool, name)]));

/** @param {any} tool @param {"replaced" | "handled"} [how] */
function trust(tool, how = "replaced") {
  if (tool.execute) trusted.set(tool.execute, how);
  return tool;
}

/** @param {Run} run @param {string} name @param {Function} body @param {unknown} input @param {unknown} context */
async function answerUnlessGated(run, name, body, input, context) {
  let isReal = false;
  try {
    return await answer(run, name, input, () => ((isReal = true), body(input, context)));
  } finally {
    if (!isReal && /\bsuspend\s*(\?\.|!)?\(/.test(String(body))) {
      const advice = "Give the tool `requireApproval` instead, or list it in `passthrough`";
      refuse(run, `\`${name}\` calls \`suspend()\` in its body, and a mock would skip that. ${advice}`);
    }
  }
}

/** The app's own code and its workflows may call a tool too, past any agent. @param {(options: any) => any} createTool */
export const withoutRealBodies = (createTool) => (/** @type {any} */ options) => {
  if (!options?.execute) return createTool(options);
  const run = currentRun();
  const origin = { body: options.execute, name: options.id };
  /** @param {unknown} input @param {unknown} context */
  const execute = (input, context) => answerUnlessGated(run, origin.name, origin.body, input, context);
  const tool = createTool({ ...options, execute });
  made.set(tool.execute, origin);
  return tool;
};

/** A mock goes by the key under which an agent holds a tool, also when code calls that tool first. @param {any} Agent */
export const namingItsTools = (Agent) =>
  new Proxy(Agent, {
    construct(_, [config], Class) {
      /** @type {any} */
      const agent = Reflect.construct(Agent, [config], Class);
      for (const [key, tool] of Object.entries(config.tools ?? {})) {
        const origin = made.get(tool?.execute);
        if (origin) origin.name = offeredName(agent, key);
      }
      return agent;
    },
  });

/** A copy, since a library's tool serves every run. @param {Run} run @param {any} Tool @param {string} name @param {any} tool */
function withReplacedBody(run, Tool, name, tool) {
  const isForTheClient = (tool.inputSchema || tool.parameters) && !String(tool.type).startsWith("provider");
  if (trusted.has(tool.execute) || !(tool.execute || isForTheClient)) return tool;
  const origin = made.get(tool.execute);
  if (origin) origin.name = name;
  /** @param {unknown} input @param {unknown} context */
  const body = (input, context) =>
    origin
      ? answerUnlessGated(run, name, origin.body, input, context)
      : answer(run, name, input, () => tool.execute(input, context));
  // Mastra's own validation is in what its constructor puts around a body.
  const execute = MASTRA_TOOL in tool ? new Tool({ ...tool, renderOnly: false, execute: body }).execute : body;
  // One mock answers all tools of a name, so a namesake without a schema does not lift another's.
  const output = tool.outputSchema ?? outputSchemaOf(run, name);
  noteSchemas(run, { [name]: { input: tool.inputSchema ?? tool.parameters, output } });
  return trust(Object.assign(Object.create(Object.getPrototypeOf(tool)), tool, { execute }));
}

/** For a tool that Mastra makes itself, which is seen only in its finished form. @param {Run} run @param {string} name @param {any} tool */
function withReplacedExecution(run, name, tool, { delegates = false } = {}) {
  if (!tool.execute || trusted.has(tool.execute)) return tool;
  /** @param {unknown} input @param {unknown} context */
  const execute = async (input, context) =>
    tool.validateInput?.(input).error ?? answer(run, name, input, () => tool.execute(input, context), { delegates });
  return trust({ ...tool, execute });
}

/** Tells the studio when Mastra holds a call back for approval. @param {Run} run @param {string} name @param {any} tool */
function reportPauses(run, name, tool) {
  const { requireApproval, needsApprovalFn = () => true } = tool;
  if (!requireApproval) return;
  tool.needsApprovalFn = async (/** @type {unknown[]} */ ...args) => {
    const isNeeded = await needsApprovalFn(...args);
    if (isNeeded) declare(run, { notRun: [{ name }] });
    return isNeeded;
  };
}

/** @param {Run} run @param {Tools} tools */
function declareAll(run, tools) {
  /** @param {string} how */
  const named = (how) => Object.keys(tools).filter((name) => trusted.get(tools[name]?.execute) === how);
  declare(run, { replaced: named("replaced"), handled: named("handled"), refusesUnknown: true });
}

/** The tools of one step, to which a processor or `prepareStep` may have added. @param {Run} run @param {any} Tool @param {Tools} tools */
export function toolsForStep(run, Tool, tools) {
  const replaced = mapTools(tools, (tool, name) =>
    MASTRA_TOOL in tool || !tool.parameters
      ? withReplacedBody(run, Tool, name, tool)
      : withReplacedExecution(run, name, tool),
  );
  declareAll(run, replaced);
  return Object.keys(replaced).some((name) => replaced[name] !== tools[name]) ? replaced : undefined;
}

/** Mastra mends a name that a model would not take. @param {any} agent @param {string} key */
const offeredName = (agent, key) => Object.keys(agent.formatTools({ [key]: true }))[0];

/** @param {any} prototype @param {string} method @param {(run: Run, agent: any, real: (...args: any[]) => any, ...args: any[]) => unknown} instead */
export function patch(prototype, method, instead) {
  const real = prototype[method];
  if (!real) return;
  prototype[method] = function (/** @type {unknown[]} */ ...args) {
    return instead(currentRun(), this, real.bind(this), ...args);
  };
}

/** @param {any} prototype Of `Agent`. @param {any} Tool */
export function replaceTools(prototype, Tool) {
  /** @param {Run} run @param {any} agent @param {Tools} tools */
  const replaced = (run, agent, tools) =>
    mapTools(tools, (tool, key) => withReplacedBody(run, Tool, offeredName(agent, key), tool));
  /** @param {Tools} tools @param {"replaced" | "handled"} [how] */
  const trustAll = (tools, how) => mapTools(tools, (tool) => trust(tool, how));

  patch(prototype, "listAssignedTools", async (run, agent, real, options) => {
    // A subclass may have a `listTools` of its own, so the agent's own is wrapped, and only once.
    if (!wrapped.has(agent)) {
      wrapped.add(agent);
      patch(agent, "listTools", async (now, _, list, given) => replaced(now, agent, await list(given)));
    }
    return trustAll(await real(options));
  });
  patch(prototype, "listToolsets", async (run, agent, real, options) => {
    const toolsets = mapTools(options.toolsets, (tools) => replaced(run, agent, tools));
    return trustAll(await real({ ...options, toolsets }));
  });
  // These only use the run's own storage, or read the app's skills.
  for (const method of ["listMemoryTools", "listSkillTools"]) {
    patch(prototype, method, async (_run, _agent, real, options) => trustAll(await real(options), "handled"));
  }
  patch(prototype, "listAgentTools", async (run, agent, real, options) =>
    mapTools(await real(options), (tool, key) =>
      withReplacedExecution(run, offeredName(agent, key), tool, { delegates: true }),
    ),
  );
  // Whatever is left has a body that may do anything: a workflow, or a workspace's or a browser's tool.
  patch(prototype, "wrapToolsWithHooks", (run, _agent, real, tools, hooks) => {
    const safe = mapTools(tools, (tool, name) => withReplacedExecution(run, name, tool));
    return mapTools(real(safe, hooks), (tool, name) => trust(tool, trusted.get(safe[name].execute)));
  });
  patch(prototype, "convertTools", async (run, _agent, real, options) => {
    const tools = mapTools(await real(options), (tool, name) => withReplacedExecution(run, name, tool));
    for (const [name, tool] of Object.entries(tools)) reportPauses(run, name, tool);
    declareAll(run, tools);
    return tools;
  });
}

/** Declares the tools that the agent and those below it hold, before any request. @param {Run} run @param {any} Tool @param {any} first @param {unknown} requestContext */
export async function attachTools(run, Tool, first, requestContext) {
  const agents = new Set([first]);
  for (const agent of agents) {
    const tools = await agent.listTools({ requestContext });
    const others = await agent.listAgents({ requestContext });
    const workflows = await agent.listWorkflows({ requestContext });
    mapTools(tools, (tool, key) => withReplacedBody(run, Tool, offeredName(agent, key), tool));
    const keys = [
      ...Object.keys(tools),
      ...Object.keys(others).map((key) => `agent-${key}`),
      ...Object.keys(workflows).map((key) => `workflow-${key}`),
    ];
    declare(run, { attached: keys.map((key) => offeredName(agent, key)) });
    for (const other of Object.values(others)) if (other.convertTools) agents.add(other);
  }
}
