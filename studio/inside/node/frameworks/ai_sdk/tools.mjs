// Replaces the bodies of the tools that one generation is given.

import { noteSchemas } from "../../schemas.mjs";
import { answer, declare, refuse } from "../../tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */
/** @typedef {{replaced: Set<string>, others: Set<string>, forTheClient: Set<string>}} Names */

/** The header of a request whose tools have been through `replaceTools`. */
export const MARK = "x-studio-replaced";
const TOOL_SEARCH = Symbol.for("vercel.ai.toolSearch");
/** A body that `mocked()` from `studio-tools.mjs` has made. It asks the studio itself. */
const MOCKED = "outputs(name, input, () => real.call(tool, input, ...rest))";
/** @type {WeakMap<Run, Names>} */
const names = new WeakMap();

/** @param {Run} run */
function namesIn(run) {
  const known = names.get(run) ?? { replaced: new Set(), others: new Set(), forTheClient: new Set() };
  names.set(run, known);
  return known;
}

/** What a streaming tool yields last is its result. @param {any} returned */
async function finalResult(returned) {
  if (!returned?.[Symbol.asyncIterator]) return returned;
  let last;
  for await (last of returned);
  return last;
}

/** A mock gives what the server would answer, without MCP's envelope. @param {any} tool @param {any} result */
function inItsEnvelope(tool, result) {
  if (tool.toModelOutput?.name !== "mcpToModelOutput" || tool.outputSchema || Array.isArray(result?.content))
    return result;
  const text = typeof result === "string" ? result : JSON.stringify(result);
  return { content: [{ type: "text", text }], isError: false };
}

/** A copy, since a library's tool is shared by all runs. @param {Run} run @param {string} name @param {any} tool */
function withMock(run, name, tool) {
  if (String(tool.execute).includes(MOCKED)) return tool;
  /** @param {unknown} input @param {unknown} options */
  const execute = async (input, options) =>
    inItsEnvelope(tool, await answer(run, name, input, () => finalResult(tool.execute(input, options))));
  return Object.assign(Object.create(Object.getPrototypeOf(tool)), tool, { execute });
}

/** The SDK gives a tool that calls other tools a new body at each step. @param {any} tool */
const canBeReplaced = (tool) =>
  typeof tool?.execute === "function" && !tool[TOOL_SEARCH] && !tool.experimental_toolCaller;

/** @param {Run} run @param {Record<string, any>} tools */
export function noteTools(run, tools) {
  const own = Object.entries(tools).filter(([, tool]) => canBeReplaced(tool));
  noteSchemas(
    run,
    Object.fromEntries(own.map(([name, tool]) => [name, { input: tool.inputSchema, output: tool.outputSchema }])),
  );
  return own.map(([name]) => name);
}

/** @param {Run} run @param {Record<string, any>} tools */
export function replaceTools(run, tools) {
  const known = namesIn(run);
  const replaced = noteTools(run, tools);
  const handled = [];
  const given = { ...tools };
  for (const [name, tool] of Object.entries(tools)) {
    if (replaced.includes(name)) {
      given[name] = withMock(run, name, tool);
      known.replaced.add(name);
    } else if (tool?.[TOOL_SEARCH]) {
      handled.push(name);
    } else {
      known.others.add(name);
      if (!tool?.execute && !tool?.type?.startsWith("provider")) known.forTheClient.add(name);
    }
    if (known.replaced.has(name) && known.others.has(name)) {
      refuse(
        run,
        `two tools are named \`${name}\`, and one of them has no \`execute\` for a mock to replace. Rename one`,
      );
    }
  }
  declare(run, { replaced, handled, refusesUnknown: known.others.size === 0 });
  return given;
}

/** A library's own `generateText` is out of reach, so its tool must not pass for a replaced one. @param {Run} run @param {Request} request */
export async function refuseNamesakes(run, request) {
  const replaced = names.get(run)?.replaced;
  const isTheSdks = /(^| )ai\/\d/.test(request.headers.get("user-agent") ?? "");
  if (!replaced || !isTheSdks || request.headers.has(MARK)) return;
  /** @type {any} */
  const body = await request.clone().json();
  const offered = JSON.stringify(body.tools ?? []);
  const name = [...replaced].find((each) => offered.includes(`"name":${JSON.stringify(each)}`));
  if (name)
    refuse(run, `a library offers its own \`${name}\` to the model, and no mock can replace that. Rename yours`);
}

/**
 * Lets the calls of tools without `execute` through. It is only for calls that come straight to the studio, since code
 * that sees them first may run them for real.
 * @param {Run} run @param {Record<string, any>} [tools] Else all that the run has been seen to use.
 */
export function actAsTheClient(run, tools) {
  if (tools) replaceTools(run, tools);
  declare(run, { replaced: [...namesIn(run).forTheClient] });
}

/**
 * What the client would send back, or undefined if the fixture has no mock, as for a tool that only ends the loop.
 * @param {Run} run @param {string} name @param {unknown} input
 * @returns {Promise<{output: unknown} | {errorText: string} | undefined>}
 */
export async function answerAsTheClient(run, name, input) {
  if (!namesIn(run).forTheClient.has(name)) return undefined;
  try {
    const output = await answer(run, name, input, () => undefined, { delegates: true });
    return output === undefined ? undefined : { output };
  } catch (error) {
    return { errorText: /** @type {Error} */ (error).message };
  }
}
