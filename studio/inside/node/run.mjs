// One use of the project's code: a conversation, a score or a look at a schema. Many share a process.

import current from "./current.cjs";
import { ask, askAndBlock, send } from "./link.mjs";

/**
 * @typedef {object} Settings
 * @property {string} root
 * @property {string} journal
 * @property {Record<string, string>} variables What it has in `process.env` beside the process's own.
 * @property {string[]} filesWithTools Those that hold a `function` which the suite names.
 * @property {number | null} maxSteps Only if the suite or the fixture sets it.
 */

/** The project's code ran, but is not or did not give what it should. */
export class Misuse extends Error {}

export class Run {
  /** The project's modules, by path. @type {Map<string, import("./modules.mjs").Module>} */
  modules = new Map();
  /** What its code has set on `globalThis`. @type {Map<string | symbol, unknown>} */
  globals = new Map();
  /** The versions of files that the hook has noted in its journal. @type {Set<string>} */
  noted = new Set();
  /** What it has yet to tell the studio before its next model request. @type {Promise<unknown>} */
  told = Promise.resolve();
  /** @type {import("./frameworks/index.mjs").Driver | undefined} */
  driver;
  isLoadingALibrary = false;
  hasEnded = false;
  /** @type {Set<() => unknown>} */
  cleanUps = new Set();

  /** @param {number} id @param {Settings} settings */
  constructor(id, settings) {
    this.id = id;
    this.root = settings.root;
    this.journal = settings.journal;
    this.filesWithTools = settings.filesWithTools;
    this.maxSteps = settings.maxSteps ?? undefined;
    /** @type {Record<string, string | undefined>} */
    this.variables = settings.variables;
    this.threadId = settings.variables.STUDIO_THREAD_ID;
    this.resourceId = settings.variables.STUDIO_RESOURCE_ID;
    /** The fixture's. @type {Record<string, any>} */
    this.metadata = JSON.parse(settings.variables.STUDIO_METADATA ?? "{}");
  }

  /** @param {string} operation @param {unknown[]} args */
  ask(operation, ...args) {
    return ask(this.id, operation, args);
  }

  /** @param {string} operation @param {unknown[]} args */
  askAndBlock(operation, ...args) {
    return askAndBlock(this.id, operation, args);
  }

  /** The next model request, and the end of the turn, wait for it. @param {Promise<unknown>} telling */
  tell(telling) {
    this.told = Promise.allSettled([this.told, telling]).then(() => {});
  }

  /** @param {string} text */
  log(text) {
    send("log", { run: this.id, text: text.replace(/\n$/, "").slice(0, 100_000) });
  }

  /** @template T @param {() => T} work */
  within(work) {
    return current.runs.run(this, work);
  }

  end() {
    this.hasEnded = true;
    for (const cleanUp of this.cleanUps)
      Promise.resolve()
        .then(cleanUp)
        .catch(() => {});
    // A socket or a timer that outlives it still holds it.
    for (const held of [this.cleanUps, this.modules, this.globals, this.noted]) held.clear();
    this.driver = undefined;
  }
}

/** Throws where there is none, so that no real body runs for want of one. */
export function currentRun() {
  const run = current.runs.getStore();
  if (!run) throw new Error("the studio cannot tell which conversation this belongs to");
  return run;
}

/** Gives each run a value of its own, made at its first use. @template T @param {() => T} make @returns {(run?: Run) => T} */
export function perRun(make) {
  const values = new WeakMap();
  return (run = currentRun()) => {
    if (!values.has(run)) values.set(run, make());
    return values.get(run);
  };
}
