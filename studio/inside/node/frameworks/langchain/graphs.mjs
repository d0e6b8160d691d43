// LangGraph's graphs, whoever runs them. `createAgent` makes one too.
// A conversation is kept out of the app's checkpointers and stores. They are changed in place, since its code holds them too.

import { currentRun, Misuse, perRun } from "../../run.mjs";
import { declare } from "../../tools.mjs";
import { contextOf, driverOf } from "../turns.mjs";
import { beforeEachCall, onConstruction } from "./classes.mjs";
import { declareTools, reportHeldCalls, toolNodesOf } from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

/** The gateway holds the agent to `maxSteps`. This only ends a graph that goes round without asking a model. */
const NODES_FOR_EACH_STEP = 25;

/** @type {WeakSet<object>} */
const diverted = new WeakSet();

/** @param {any} langgraph @param {any} saver */
function divertSaver({ BaseCheckpointSaver, MemorySaver }, saver) {
  const own = perRun(() => new MemorySaver(saver.serde));
  const methods = [BaseCheckpointSaver, MemorySaver].flatMap(({ prototype }) => Object.getOwnPropertyNames(prototype));
  for (const method of methods.filter((name) => name !== "constructor")) {
    saver[method] = (/** @type {unknown[]} */ ...args) => own()[method](...args);
  }
}

/** @param {{namespace: string[], key: string}} item */
const placeOf = ({ namespace, key }) => JSON.stringify([namespace, key]);

/** A conversation reads what it has put there, and beneath that what the store holds. @param {any} langgraph @param {any} store */
function divertStore({ BaseStore, InMemoryStore }, store) {
  const writes = perRun(() => ({ own: new InMemoryStore(), written: new Set() }));
  const batch = store.batch.bind(store);
  /** @param {any} operation */
  async function carryOut(operation) {
    const { own, written } = writes();
    if ("value" in operation) written.add(placeOf(operation));
    if ("key" in operation)
      return (await (written.has(placeOf(operation)) ? own.batch([operation]) : batch([operation])))[0];
    const { offset = 0, limit = 10 } = operation;
    const widened = { ...operation, offset: 0, limit: offset + limit + written.size };
    const [[added], [held]] = await Promise.all([own.batch([widened]), batch([widened])]);
    const found =
      "namespacePrefix" in operation
        ? [...added.reverse(), ...held.filter((/** @type {any} */ item) => !written.has(placeOf(item)))]
        : [...new Map([...held, ...added].map((namespace) => [JSON.stringify(namespace), namespace])).values()];
    return found.slice(offset, offset + limit);
  }
  // The base class does all of these through `batch`, but a database's own may not.
  for (const method of ["get", "put", "delete", "search", "listNamespaces"])
    store[method] = BaseStore.prototype[method];
  store.batch = (/** @type {unknown[]} */ operations) => Promise.all(operations.map(carryOut));
}

/** Those in memory end with the run. @param {any} langgraph @param {any} holder A graph, or its options. */
function divertStorage(langgraph, holder) {
  const { checkpointer, store } = holder ?? {};
  /** @param {any} storage @param {Function} inMemory */
  const isNew = (storage, inMemory) =>
    storage instanceof Object && storage.constructor !== inMemory && !diverted.has(storage) && diverted.add(storage);
  if (isNew(checkpointer, langgraph.MemorySaver)) divertSaver(langgraph, checkpointer);
  // A graph hands its nodes a wrapper around its store.
  const isAWrapper = store instanceof langgraph.AsyncBatchedStore;
  if (!isAWrapper && isNew(store, langgraph.InMemoryStore)) divertStore(langgraph, store);
}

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
