// LangGraph's graphs, whoever runs them. `createAgent` makes one too.

import { currentRun, Misuse } from "../../run.mjs";
import { declare } from "../../tools.mjs";
import { contextOf, driverOf } from "../turns.mjs";
import { beforeEachCall, onConstruction } from "./classes.mjs";
import { divertStorage } from "./storage.mjs";
import { declareTools, reportHeldCalls, toolNodesOf } from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

/** The gateway holds the agent to `maxSteps`. This only ends a graph that goes round without asking a model. */
const NODES_FOR_EACH_STEP = 25;

/** @param {any} state @returns {any[]} */
const interruptsOf = (state) => state.tasks.flatMap((/** @type {any} */ task) => task.interrupts);

/** Those of the latest reply, in a paused graph and in the graphs that it is running. @param {any} state @returns {any[]} */
function unansweredCalls(state) {
  /** @type {any[]} */
  const messages = state.values?.messages ?? [];
  const replyAt = messages.findLastIndex((message) => message.type === "ai");
  const answered = new Set(messages.slice(replyAt + 1).map((message) => message.tool_call_id));
  const own = messages[replyAt]?.tool_calls?.filter((/** @type {any} */ call) => !answered.has(call.id)) ?? [];
  return [
    ...own,
    ...state.tasks.flatMap((/** @type {any} */ task) => (task.state?.tasks ? unansweredCalls(task.state) : [])),
  ];
}

/** @param {Run} run @param {any} graph @param {any} options */
async function reportPausedCalls(run, graph, options) {
  const threadId = options?.configurable?.thread_id;
  if (!graph.checkpointer || threadId === undefined) return;
  const state = await graph.getState({ configurable: { thread_id: threadId } }, { subgraphs: true });
  if (!state.next.length && !interruptsOf(state).length) return;
  // An agent within a tool shows only in its request.
  const calls = unansweredCalls(state);
  const asked = interruptsOf(state).flatMap(({ value }) => value?.actionRequests ?? []);
  calls.push(...asked.filter(({ name }) => !calls.some((call) => call.name === name)));
  declare(run, { notRun: calls.map(({ name, id }) => ({ name, id })) });
}

/** @param {Run} run @param {any} graph */
function declareToolNodes(run, graph) {
  const tools = toolNodesOf(graph).flatMap((node) => node.tools);
  declareTools(run, tools);
  if (tools.length) declare(run, { refusesUnknown: true });
}

/** @param {any} langgraph @param {any} Pregel */
export function adaptGraphs(langgraph, Pregel) {
  const { prototype } = Pregel;
  /** @param {any} options */
  const isOutermost = (options) => !(options?.configurable ?? langgraph.getConfig()?.configurable)?.["__pregel_read"];
  onConstruction(Pregel, (_, fields) => divertStorage(langgraph, fields));
  for (const method of ["getState", "getStateHistory", "bulkUpdateState"]) {
    beforeEachCall(prototype, method, (graph) => divertStorage(langgraph, graph));
  }
  for (const method of ["stream", "streamEvents"]) {
    const start = prototype[method];
    prototype[method] = function (
      /** @type {unknown} */ input,
      /** @type {any} */ options,
      /** @type {unknown[]} */ ...rest
    ) {
      const { maxSteps } = currentRun();
      const limit = options?.recursionLimit ?? this.config?.recursionLimit;
      const isOpen = maxSteps && limit === undefined;
      return start.call(
        this,
        input,
        isOpen ? { ...options, recursionLimit: (maxSteps + 1) * NODES_FOR_EACH_STEP } : options,
        ...rest,
      );
    };
  }
  const { _streamIterator: steps } = prototype;
  prototype._streamIterator = async function* (/** @type {unknown} */ input, /** @type {any} */ options) {
    const run = currentRun();
    const isOwn = isOutermost(options);
    for (const holder of [this, options]) divertStorage(langgraph, holder);
    declareToolNodes(run, this);
    try {
      yield* steps.call(this, input, options);
    } catch (error) {
      const stoppedAt = `the graph's \`recursionLimit\` of ${options.recursionLimit}`;
      if (isOwn && error instanceof langgraph.GraphRecursionError) declare(run, { stoppedAt });
      throw error;
    } finally {
      if (isOwn) reportHeldCalls(run, this);
    }
    if (isOwn) await reportPausedCalls(run, this, options);
  };
}

/** What an `interrupt()` returns. LangChain's middleware asks about several calls at once. @param {any} request @param {boolean} approve */
function decisionOn(request, approve) {
  const decisions = request?.actionRequests?.map(() => ({ type: approve ? "approve" : "reject" }));
  return decisions ? { decisions } : approve;
}

/** @param {import("../index.mjs").Turn} turn */
function messageOf({ text, files }) {
  const blocks = files.map(({ name, media_type, url }) =>
    media_type.startsWith("image/")
      ? { type: "image_url", image_url: { url } }
      : {
          type: "file",
          source_type: "base64",
          mime_type: media_type,
          data: url.split(",")[1],
          metadata: { filename: name },
        },
  );
  return { role: "user", content: files.length ? [{ type: "text", text }, ...blocks] : text };
}

/** @param {Run} run @param {any} langgraph @param {any} agent What is invoked. @param {any} graph Its graph, or itself. */
export function converse(run, langgraph, agent, graph) {
  if (!graph.channels.messages) {
    throw new Misuse(
      "is a graph whose state has no `messages`. Name a function that makes its input of the user's text",
    );
  }
  if (!(graph.checkpointer instanceof Object)) graph.checkpointer = new langgraph.MemorySaver();
  graph.store ??= new langgraph.InMemoryStore();
  declareToolNodes(run, graph);
  const context = contextOf(run);
  const config = { context, configurable: { ...context, thread_id: run.threadId } };
  let firstState = Object.fromEntries(Object.entries(context).filter(([key]) => key in graph.channels));
  /** @type {any} */
  let state;
  /** @type {any} */
  let result;
  /** @param {unknown} input */
  async function proceed(input) {
    try {
      result = await agent.invoke(input, config);
      state = await graph.getState(config);
    } catch (error) {
      if (!(error instanceof langgraph.GraphRecursionError)) throw error;
      result = state = undefined;
    }
  }
  return driverOf({
    send(turn) {
      const input = { ...firstState, messages: [messageOf(turn)] };
      firstState = {};
      return proceed(input);
    },
    answer(approve) {
      const answers = interruptsOf(state).map(({ id, value }) => [id, decisionOn(value, approve)]);
      return proceed(answers.length ? new langgraph.Command({ resume: Object.fromEntries(answers) }) : null);
    },
    // A graph that stops before a node, with `interruptBefore`, is refused by leaving it there.
    takes: (approve) => approve || interruptsOf(state).length > 0,
    isWaiting: () => Boolean(state && (state.next.length || interruptsOf(state).length)),
    output() {
      const last = state?.values.messages?.at(-1);
      return result?.structuredResponse ?? (last?.type === "human" ? undefined : (last?.text ?? last?.content));
    },
  });
}
