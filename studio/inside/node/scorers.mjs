// A `typescript` check: a function of the run, a Mastra scorer, or a function that makes one.

import { Misuse } from "./run.mjs";

/** @typedef {{name: string, args: any, result: any, error: string | null, rejected: boolean}} Call */
/** @typedef {{input: string, output: string, tool_calls: Call[], blocked_calls: Call[]}} Turn */
/** @typedef {{input: string, output: string, turns: Turn[], earlier: Turn[], instructions: string}} Scored */

/** @param {any} value */
export const isMastraScorer = (value) => typeof value?.run === "function" && "generateScore" in value;

/** A judge's prompt may quote all of it, so it holds no time or random id. @param {string} role @param {string} text @param {number} number @param {object[]} [toolInvocations] */
function message(role, text, number, toolInvocations = []) {
  const calls = toolInvocations.map((toolInvocation) => ({ type: "tool-invocation", toolInvocation }));
  const content = { format: 2, parts: [...calls, { type: "text", text }], content: text, toolInvocations };
  return { id: `${role}-${number}`, role, content, createdAt: new Date(0) };
}

/** @param {Turn[]} turns */
function invocationsOf(turns) {
  /** @param {Call} call */
  const outcome = ({ result, error }) =>
    error === null ? { result } : { result: { error }, isError: true, errorText: error };
  return turns
    .flatMap((turn) => [
      ...turn.tool_calls.map((call) => ({ toolName: call.name, args: call.args, state: "result", ...outcome(call) })),
      ...turn.blocked_calls.map((call) => ({ toolName: call.name, args: call.args, state: "call" })),
    ])
    .map((invocation, index) => ({ toolCallId: `call-${index}`, ...invocation }));
}

/** @param {any} invocation */
function stepOf({ toolName, args, result, state, isError }) {
  const toolResult = result?.constructor === Object ? result : { value: result };
  return { stepType: "tool_call", name: toolName, toolArgs: args, toolResult, success: state === "result" && !isError };
}

/** As Mastra gives its scorers an agent's run. The reply is one message, since most read only one. @param {any} scorer @param {Scored} scored @param {Record<string, unknown>} args */
function runMastraScorer(scorer, { output, turns, earlier, instructions }, args) {
  const { groundTruth, expectedTrajectory, ...requestContext } = args;
  const input = {
    inputMessages: turns.map((turn, index) => message("user", turn.input, earlier.length + index)),
    rememberedMessages: earlier.flatMap((turn, index) => [
      message("user", turn.input, index),
      message("assistant", turn.output, index, invocationsOf([turn])),
    ]),
    systemMessages: instructions ? [{ role: "system", content: instructions }] : [],
    taggedSystemMessages: {},
  };
  const invocations = invocationsOf(turns);
  const messages = [message("assistant", output, earlier.length, invocations)];
  const given = scorer.type === "trajectory" ? { steps: invocations.map(stepOf), rawOutput: messages } : messages;
  return scorer.run({ input, output: given, groundTruth, expectedTrajectory, requestContext });
}

/** @param {import("./run.mjs").Run} run @param {Scored} scored */
function asArgument(run, { input, output, turns }) {
  return {
    input,
    output,
    turns: turns.map(({ tool_calls, blocked_calls, ...said }) => ({
      ...said,
      toolCalls: tool_calls,
      blockedCalls: blocked_calls,
    })),
    toolCalls: turns.flatMap((turn) => turn.tool_calls),
    get state() {
      return run.askAndBlock("state");
    },
  };
}

/** @param {any} returned @returns {[number, string]} */
function asScore(returned) {
  const [score, reason] = Array.isArray(returned) ? returned : [returned?.score ?? returned, returned?.reason];
  if (typeof score === "boolean" || (typeof score === "number" && score >= 0 && score <= 1)) {
    return [Number(score), String(reason ?? "")];
  }
  const shown = (typeof score === "number" ? String(score) : String(JSON.stringify(score))).slice(0, 100);
  throw new Misuse(`returned ${shown}; a scorer returns a boolean, a number from 0 to 1, or {score, reason}`);
}

/** @param {import("./run.mjs").Run} run @param {any} scorer @param {Scored} scored @param {Record<string, unknown>} args */
export async function score(run, scorer, scored, args) {
  if (isMastraScorer(scorer)) return asScore(await runMastraScorer(scorer, scored, args));
  // Mastra's own factories throw without their options. Any other shows itself by what it returns.
  if (!/^create\w*Scorer/.test(scorer.name)) {
    const returned = await scorer(asArgument(run, scored), args);
    if (!isMastraScorer(returned)) return asScore(returned);
  }
  const made = await scorer(args);
  if (!isMastraScorer(made)) throw new Misuse("is named as a factory, but made no Mastra scorer");
  return asScore(await runMastraScorer(made, scored, args));
}
