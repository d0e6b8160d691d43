// What a turn's calls of `generateText`, `streamText` and agents came to: the calls that did not run, and limits.

import { perRun } from "../../run.mjs";
import { declare } from "../../tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */
/** @typedef {{steps: number, name: string}} Limit */
/** @typedef {{result: any, limit?: Limit, isStructured: boolean}} Generation */

/** Those that are yet to be reported, in the order in which they began. @type {(run: Run) => Generation[]} */
const unreported = perRun(() => []);

/** @param {Run} run @param {Generation} generation */
export function noteGeneration(run, generation) {
  unreported(run).push(generation);
}

/** @param {Run} run @param {unknown} result */
export async function isStructured(run, result) {
  for (const generation of unreported(run)) {
    if ((await Promise.resolve(generation.result).catch(() => {})) === result) return generation.isStructured;
  }
  return false;
}

/** @param {any} part @returns {{name: string, id: string}[]} */
function callThatDidNotRun(part) {
  const call =
    part.type === "tool-approval-request" ? part.toolCall : part.type === "tool-call" && part.invalid && part;
  return call ? [{ name: call.toolName, id: call.toolCallId }] : [];
}

/** Whether the model would have been asked again. @param {any} step */
function hasUnreadResults({ content }) {
  /** @param {string[]} types */
  const count = (...types) =>
    content.filter((/** @type {any} */ part) => types.includes(part.type) && !part.providerExecuted).length;
  return count("tool-call") > 0 && count("tool-call") === count("tool-result", "tool-error");
}

/** A call that has neither a result nor a request for approval. @param {any} step @returns {(call: any) => boolean} */
export function isForTheClient({ content }) {
  const others = content.filter((/** @type {any} */ part) => part.type !== "tool-call");
  const settled = others.map((/** @type {any} */ part) => (part.toolCall ?? part).toolCallId);
  return (call) => !call.providerExecuted && !settled.includes(call.toolCallId);
}

/**
 * A limit has ended the turn only if the output is that step's text: the app may have gone on, or made its own answer.
 * Gives the turn's output, which is that of the last tool where the app means the loop to end at one without a word.
 * @param {Run} run @param {unknown} output
 */
export async function reportGenerations(run, output) {
  const generations = unreported(run).splice(0);
  let stoppedAt;
  let closing;
  for (const { result, limit } of generations) {
    /** @type {any[]} */
    const steps = await Promise.resolve(result)
      .then((each) => each.steps)
      .catch(() => []);
    const notRun = steps.flatMap((step) => step.content).flatMap(callThatDidNotRun);
    if (notRun.length) declare(run, { notRun });
    const last = steps.at(-1);
    const isCutShort = steps.length === limit?.steps && hasUnreadResults(last);
    const isTheOutput = output === last?.text || output === steps.map((step) => step.text).join("");
    if (!last || !isTheOutput) continue;
    stoppedAt = isCutShort ? limit.name : undefined;
    closing = last.toolResults.at(-1)?.output ?? last.toolCalls.find(isForTheClient(last))?.input;
  }
  if (stoppedAt) declare(run, { stoppedAt });
  return output === "" && !stoppedAt ? (closing ?? output) : output;
}
