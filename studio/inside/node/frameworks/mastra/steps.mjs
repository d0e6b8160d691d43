// Follows a Mastra agent's loop: the tools of each step, the limit that ends it, and what it starts in the background.

import { declare } from "../../tools.mjs";
import { patch, toolsForStep } from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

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
export function followSteps(prototype, Tool) {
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
