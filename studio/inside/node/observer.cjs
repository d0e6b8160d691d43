// Node runs this as it starts. It notes the files that an agent imports, reads, looks for and writes.
"use strict";

const childProcess = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const { resolve, dirname, sep } = require("node:path");
const { fileURLToPath } = require("node:url");

const { runs } = require("./current.cjs");

const settings = JSON.parse(process.env.STUDIO_OBSERVER ?? "null");
const { openSync, writeSync, closeSync, statSync, constants } = fs;
const noted = new Set();

/** @param {string} kind */
function note(kind, subject = "", stamp = "") {
  try {
    const descriptor = openSync(runs.getStore()?.journal ?? settings.journal, constants.O_WRONLY | constants.O_APPEND);
    writeSync(descriptor, JSON.stringify([kind, subject, stamp]) + "\n");
    closeSync(descriptor);
  } catch {
    // The conversation is over, and the journal has gone.
  }
}

/** The full path, unless it is part of a package or of the system. @param {unknown} given */
function ownPath(given) {
  const name = given instanceof URL || Buffer.isBuffer(given) ? String(given) : given;
  if (typeof name !== "string" || name.startsWith("node:") || name.startsWith("data:")) return null;
  const path = name.startsWith("file:///") ? fileURLToPath(name) : resolve(name);
  /** @param {string} folder */
  const isUnder = (folder) => (path + sep).startsWith(folder);
  if (path.split(sep).includes("node_modules") || settings.ignored.some(isUnder)) return null;
  if (settings.system.some(isUnder) && !isUnder(settings.root + sep)) return null;
  return path;
}

/** As the studio's `stamp_of` gives it. @param {string} path */
function stampOf(path) {
  try {
    const status = statSync(path, { bigint: true });
    if (status.isDirectory() && !path.endsWith(sep)) return "folder";
    return `${status.size} ${status.mtimeNs} ${status.ctimeNs}`;
  } catch {
    return "missing";
  }
}

/** @param {unknown} given */
function read(given, ending = "") {
  const path = ownPath(given);
  if (!path) return;
  const stamp = stampOf(path + ending);
  const version = `${path}${ending} ${stamp}`;
  const known = runs.getStore()?.noted ?? noted;
  if (!known.has(version)) note("read", path + ending, stamp);
  known.add(version);
}

/** @param {unknown} given */
function wrote(given) {
  const path = ownPath(given);
  if (path) note("wrote", path);
}

/** @param {unknown} path @param {unknown} flags */
function opened(path, flags) {
  if (typeof flags === "number") {
    if (!(flags & constants.O_WRONLY)) read(path);
    if (flags & (constants.O_WRONLY | constants.O_RDWR)) wrote(path);
    return;
  }
  const mode = typeof flags === "string" ? flags : "r";
  if (mode.startsWith("r")) read(path);
  if (/[wa+]/.test(mode)) wrote(path);
}

/**
 * Has `observe` see a function's arguments, before it runs.
 * @param {any} owner @param {string} key @param {(...args: any[]) => void} observe
 */
function watchCalls(owner, key, observe) {
  if (!owner[key]) return;
  owner[key] = new Proxy(owner[key], {
    apply(real, self, args) {
      observe(...args);
      return Reflect.apply(real, self, args);
    },
  });
}

/** For each form of these functions of `fs`. @param {string[]} names @param {(...args: any[]) => void} observe */
function before(names, observe) {
  for (const name of names) {
    watchCalls(fs, name, observe);
    watchCalls(fs, `${name}Sync`, observe);
    watchCalls(fs.promises, name, observe);
  }
}

/** Only a host replaces bodies, so no other process or thread may load a file that holds one. @param {unknown} given */
function refuseUnreplaced(given) {
  const path = ownPath(given);
  /** @type {string[][]} */
  const named = JSON.parse(process.env.STUDIO_FUNCTIONS ?? "[]");
  const [tool] = (path && named.find((definition) => definition[3] === path && !path.endsWith(".py"))) || [];
  if (!tool) return;
  note("unreplaced", tool);
  throw new Error(`the studio cannot replace the body of ${tool} in this process`);
}

function observeModules() {
  before(["readFile"], refuseUnreplaced);
  // Before this hook existed, Node read every module through `fs`.
  Module.registerHooks?.({
    load(url, context, next) {
      read(url);
      refuseUnreplaced(url);
      return next(url, context);
    },
  });
  const loader = /** @type {any} */ (Module);
  const findFile = loader._resolveFilename;
  /** @param {string} request @param {any} parent @param {unknown[]} rest */
  loader._resolveFilename = function (request, parent, ...rest) {
    try {
      return findFile.call(this, request, parent, ...rest);
    } catch (error) {
      if (request.startsWith(".") && parent?.filename) {
        const stem = resolve(dirname(parent.filename), request);
        for (const ending of ["", ".js", ".json"]) read(stem + ending);
      }
      throw error;
    }
  };
  process.on("uncaughtExceptionMonitor", (/** @type {any} */ error) => {
    if (error?.code === "ERR_MODULE_NOT_FOUND") read(error.url);
  });
}

/** A connection or another program may bring it anything. */
function observeOutside() {
  watchCalls(net.Socket.prototype, "connect", () => note("connected"));
  watchCalls(net.Server.prototype, "listen", () => note("listened"));
  watchCalls(childProcess.ChildProcess.prototype, "spawn", () => note("spawned"));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    watchCalls(childProcess, name, (_program, _args, options) => {
      // `studio-tools.mjs` declares its tools through a child that runs without this hook.
      if (options?.env?.NODE_OPTIONS !== "") note("spawned");
    });
  }
}

if (settings) {
  note("started", "[]");
  before(["readFile", "createReadStream", "stat", "access", "exists", "openAsBlob"], (path) => read(path));
  before(["readdir", "opendir"], (path) => read(path, sep));
  before(["writeFile", "appendFile", "createWriteStream", "truncate", "unlink", "rm", "rmdir", "mkdir"], wrote);
  before(["open"], opened);
  before(["rename"], (from, to) => [from, to].forEach(wrote));
  before(["copyFile", "cp"], (from, to) => {
    read(from);
    wrote(to);
  });
  observeOutside();
  if (process.env.STUDIO_SIDE) require("./confinement.cjs").start(before, watchCalls);
  require("./backstop.cjs").start(settings, note, ownPath);
  Module.syncBuiltinESMExports();
  // A host reads the project's modules through `fs`, and its libraries load sooner without a hook.
  if (process.argv[1] !== resolve(__dirname, "host.mjs")) observeModules();
}
