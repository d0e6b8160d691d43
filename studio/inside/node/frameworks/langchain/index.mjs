// LangChain and LangGraph.

import { adaptGraphs, converse } from "./graphs.mjs";
import { adaptModels, adaptOutputTools, adaptRunnableTools, adaptTools, notingBodies } from "./tools.mjs";

const WITH_CORE = /^(langchain|deepagents|@langchain\/(?!langgraph-sdk|react)[^/]+)(\/|$)/;
const WITH_GRAPHS = /^(langchain|deepagents|@langchain\/langgraph(-supervisor|-swarm)?)(\/|$)/;
/** A class of each build that has been adapted. @type {WeakSet<object>} */
const adapted = new WeakSet();
/** The exports of each build of LangGraph, by the class of its graphs. @type {Map<any, any>} */
const builds = new Map();
let isAdapting = false;

/** @param {object} kind */
const isNew = (kind) => !adapted.has(kind) && Boolean(adapted.add(kind));

/** @param {(specifier: string) => any} load */
function adaptCore(load) {
  const tools = load("@langchain/core/tools");
  if (!isNew(tools.StructuredTool)) return;
  adaptTools(tools);
  adaptRunnableTools(load("@langchain/core/runnables"));
  adaptModels(load("@langchain/core/language_models/chat_models"));
  // LangSmith gets nothing, wherever it is hosted.
  const { prototype } = load("@langchain/core/tracers/tracer_langchain").LangChainTracer;
  prototype.onRunCreate = prototype.onRunUpdate = async () => {};
}

/** @param {any} langgraph */
function adaptLangGraph(langgraph) {
  const Pregel = Object.getPrototypeOf(Object.getPrototypeOf(langgraph.CompiledStateGraph));
  if (builds.has(Pregel)) return;
  builds.set(Pregel, langgraph);
  adaptGraphs(langgraph, Pregel);
}

/** @type {import("../index.mjs").Framework} */
export default {
  adapt(specifier, exports, load) {
    if (!WITH_CORE.test(specifier)) return undefined;
    // What `load` finds comes here too.
    if (!isAdapting) {
      isAdapting = true;
      try {
        adaptCore(load);
        if (WITH_GRAPHS.test(specifier)) adaptLangGraph(load("@langchain/langgraph"));
      } finally {
        isAdapting = false;
      }
    }
    if (exports.ToolStrategy && isNew(exports.ToolStrategy)) adaptOutputTools(exports.ToolStrategy);
    return exports.tool ? { ...exports, tool: notingBodies(exports.tool) } : undefined;
  },

  drive(run, { found }) {
    for (const [Pregel, langgraph] of builds) {
      const agent = found instanceof langgraph.StateGraph ? found.compile() : found;
      const graph = [agent, agent?.graph].find((each) => each instanceof Pregel);
      if (graph) return converse(run, langgraph, agent, graph);
    }
    return undefined;
  },
};
