// One module for each framework. It replaces the bodies of the framework's tools, and takes its agents through turns.

import { Misuse } from "../run.mjs";
import agentsSdk from "./agents_sdk/index.mjs";
import langchain from "./langchain/index.mjs";
import aiSdk from "./ai_sdk/index.mjs";
import mastra from "./mastra/index.mjs";
import plain from "./plain.mjs";
import routes from "./routes.mjs";

/** @typedef {import("../run.mjs").Run} Run */
/**
 * @typedef {object} Named
 * @property {any} value An export.
 * @property {string[]} rest The names that follow it.
 * @property {any} found What those lead to.
 * @property {string} path
 */
/**
 * @typedef {object} Turn
 * @property {string} text Empty if the turn only answers a request for approval.
 * @property {{name: string, media_type: string, url: string}[]} files
 * @property {boolean | null} approve
 */
/**
 * @typedef {object} Driver One conversation, with its memory.
 * @property {(turn: Turn) => Promise<unknown>} turn The output, or null at a request for approval that is left open.
 */
/**
 * @typedef {object} Framework
 * @property {(specifier: string, exports: any, load: (specifier: string) => any) => any} [adapt]
 *   Hears once of each library that the project's code imports, and of its ES module and CommonJS builds apart. It may
 *   give other exports for that code. `load` imports as that library would, and only until this returns.
 * @property {(run: Run, named: Named) => Driver | undefined | Promise<Driver | undefined>} drive
 *   Undefined for what is not this framework's.
 */

/** The first that can drive a target does. @type {Framework[]} */
const FRAMEWORKS = [mastra, agentsSdk, langchain, aiSdk, routes, plain];

/** @param {string} specifier @param {any} exports @param {(specifier: string) => any} load */
export function adapt(specifier, exports, load) {
  return FRAMEWORKS.reduce((adapted, framework) => framework.adapt?.(specifier, adapted, load) ?? adapted, exports);
}

/** @param {Run} run @param {Named} named */
export async function driverFor(run, named) {
  for (const framework of FRAMEWORKS) {
    const driver = await framework.drive(run, named);
    if (driver) return driver;
  }
  throw new Misuse(
    "is no agent of Mastra, the AI SDK, the OpenAI Agents SDK or LangChain, no route handler, and no function that " +
      "takes the messages",
  );
}
