// Gives each run its own view of what a process has only once: variables, globals, output, timers and its exit.

import childProcess from "node:child_process";
import net from "node:net";
import { Readable } from "node:stream";
import current from "./current.cjs";

/** @typedef {import("./run.mjs").Run} Run */

const LONG_MILLISECONDS = 10_000;

/** What a library sets up as it is imported belongs to the process, since no later run imports it again. */
function owner() {
  const run = current.runs.getStore();
  return run?.isLoadingALibrary ? undefined : run;
}

function separateVariables() {
  const shared = process.env;
  const { kept } = JSON.parse(shared.STUDIO_OBSERVER ?? "").backstop;
  /** @param {string | symbol} name */
  const read = (name) => {
    const own = current.runs.getStore()?.variables;
    return own && name in own ? own[String(name)] : Reflect.get(shared, name);
  };
  /** @param {string | symbol} name @param {string | undefined} value */
  const write = (name, value) => {
    const variables = owner()?.variables ?? shared;
    if (kept.includes(name)) return true;
    if (value === undefined && variables === shared) delete shared[String(name)];
    else variables[String(name)] = value;
    return true;
  };
  process.env = new Proxy(
    {},
    {
      get: (_, name) => read(name),
      has: (_, name) => read(name) !== undefined,
      set: (_, name, value) => write(name, String(value)),
      defineProperty: (_, name, { value }) => write(name, String(value)),
      deleteProperty: (_, name) => write(name, undefined),
      ownKeys: () =>
        Object.keys({ ...shared, ...current.runs.getStore()?.variables }).filter((name) => read(name) !== undefined),
      getOwnPropertyDescriptor(_, name) {
        const value = read(name);
        return typeof value === "string" ? { value, writable: true, enumerable: true, configurable: true } : undefined;
      },
    },
  );
  // Node's own would write past the proxy.
  process.loadEnvFile = (path = ".env") => {
    const { readFileSync } = process.getBuiltinModule("node:fs");
    const found = process.getBuiltinModule("node:util").parseEnv(readFileSync(path, "utf8"));
    for (const [name, value] of Object.entries(found)) process.env[name] ??= value;
  };
}

/** @type {Set<string | symbol>} */
const separated = new Set();

/** Libraries read it too, and then find the value of the run that they work for. @param {string | symbol} name */
function separateGlobal(name) {
  if (separated.has(name)) return;
  separated.add(name);
  let shared = Reflect.get(globalThis, name);
  Object.defineProperty(globalThis, name, {
    configurable: true,
    get() {
      const own = current.runs.getStore()?.globals;
      return own?.has(name) ? own.get(name) : shared;
    },
    set(value) {
      const run = owner();
      if (run) run.globals.set(name, value);
      else shared = value;
    },
  });
}

/** @param {string | symbol} name @param {unknown} value */
function setGlobal(name, value) {
  separateGlobal(name);
  return Reflect.set(globalThis, name, value);
}

const ownGlobal = new Proxy(
  {},
  {
    get: (_, name) => Reflect.get(globalThis, name),
    has: (_, name) => (separated.has(name) ? Reflect.get(globalThis, name) !== undefined : name in globalThis),
    set: (_, name, value) => setGlobal(name, value),
    defineProperty: (_, name, descriptor) => setGlobal(name, descriptor.get?.() ?? descriptor.value),
    deleteProperty: (_, name) => setGlobal(name, undefined),
  },
);

/** @template {Function} T @param {T} start @param {(delay: number) => Run | undefined} runFor */
function endingWithItsRun(start, runFor) {
  return new Proxy(start, {
    apply(_, self, args) {
      const timer = Reflect.apply(start, self, args);
      runFor(args[1])?.cleanUps.add(() => clearTimeout(timer));
      return timer;
    },
  });
}

/** The globals that differ for the project's own code. @param {Run} run */
export function globalsOf(run) {
  return {
    globalThis: ownGlobal,
    global: ownGlobal,
    setTimeout: endingWithItsRun(setTimeout, () => run),
    setInterval: endingWithItsRun(setInterval, () => run),
  };
}

/** A library's short timers may serve all runs. A long one, as for tidying up, would only keep its run in memory. */
function endLongTimers() {
  /** @param {number} delay */
  const runFor = (delay) => (delay >= LONG_MILLISECONDS ? owner() : undefined);
  globalThis.setTimeout = endingWithItsRun(setTimeout, runFor);
  globalThis.setInterval = endingWithItsRun(setInterval, runFor);
}

/** @param {any} holder @param {string} method @param {(made: any, ...args: any[]) => unknown} undo */
function undoWithTheRun(holder, method, undo) {
  holder[method] = new Proxy(holder[method], {
    apply(real, self, args) {
      owner()?.cleanUps.add(() => undo(self, ...args));
      return Reflect.apply(real, self, args);
    },
  });
}

/** Stops the clock of `Date`. Timers still run. @param {number} now */
function pinDate(now) {
  const RealDate = Date;
  RealDate.now = () => now;
  globalThis.Date = new Proxy(RealDate, {
    apply: () => new RealDate(now).toString(),
    construct: (target, args, newTarget) => Reflect.construct(target, args.length ? args : [now], newTarget),
  });
  RealDate.prototype.constructor = globalThis.Date;
}

/** @param {(error: unknown) => void} onCrash Hears, within its run, of what would have ended the process. */
export function isolateRuns(onCrash) {
  if (process.env.STUDIO_NOW) pinDate(Date.parse(process.env.STUDIO_NOW));
  separateVariables();
  endLongTimers();
  undoWithTheRun(net.Server.prototype, "listen", (server) => server.close().closeAllConnections?.());
  undoWithTheRun(childProcess.ChildProcess.prototype, "spawn", (child) => child.kill());
  undoWithTheRun(process, "on", (_, event, listener) => process.off(event, listener));
  for (const stream of [process.stdout, process.stderr]) {
    stream.write = (/** @type {any} */ data, /** @type {any[]} */ ...rest) => {
      current.runs.getStore()?.log(Buffer.from(data).toString());
      rest.find((each) => typeof each === "function")?.();
      return true;
    };
  }
  // The real one is the studio's line, which merely opening it would stop from blocking.
  Object.defineProperty(process, "stdin", { value: Readable.from([]) });
  process.on("uncaughtException", onCrash);
  process.exit = (status) => {
    const error = new Error(`it called process.exit(${status ?? ""})`);
    onCrash(error);
    throw error;
  };
}
