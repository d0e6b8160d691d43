// Loads the project's modules anew for each run, and libraries once for the process.
// Node's own loader can neither forget a module nor read most TypeScript projects' imports.

import fs from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { isModuleNamespaceObject } from "node:util/types";
import { compile } from "./compiling.mjs";
import { adapt } from "./frameworks/index.mjs";
import { globalsOf } from "./isolation.mjs";
import { isProjects, Resolver } from "./resolving.mjs";
import { Misuse, perRun } from "./run.mjs";
import { answerFunction } from "./tools.mjs";

/** @typedef {import("./run.mjs").Run} Run */
/** @typedef {{exports: any, isModule: boolean, hasRun?: boolean, running?: Promise<unknown>}} Module */

const requireHere = createRequire(import.meta.url);
/** They only make a bundler's build fail. */
const MARKERS = ["server-only", "client-only"];
const resolverOf = perRun(() => new Resolver());
/** @type {Map<string, Module>} */
const libraries = new Map();

/** @param {Run} run @param {string} specifier @param {string} path */
function loadLibrary(run, specifier, path) {
  const key = `${specifier} ${path}`;
  const known = libraries.get(key);
  if (known) return known;
  /** @type {Module} */
  const library = { exports: {}, isModule: true };
  /** @param {any} exports */
  const finish = (exports) => {
    library.isModule = isModuleNamespaceObject(exports);
    library.exports = adapt(specifier, exports, (other) => load(run, other, path, !library.isModule).exports);
    library.hasRun = true;
  };
  if (!isBuiltin(path)) run.ask("noteLibrary", path).catch(() => {});
  const wasLoading = run.isLoadingALibrary;
  run.isLoadingALibrary = true;
  try {
    finish(requireHere(path));
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== "ERR_REQUIRE_ASYNC_MODULE") throw error;
    library.running = import(pathToFileURL(path).href).then(finish);
  } finally {
    run.isLoadingALibrary = wasLoading;
  }
  libraries.set(key, library);
  return library;
}

/** @param {Module} module @param {string} name @returns {any} */
function exported(module, name) {
  const { exports, isModule } = module;
  if (name === "*") return isModule ? exports : { ...exports, default: exported(module, "default") };
  return name === "default" && !isModule && !exports?.__esModule ? exports : exports?.[name];
}

/** @param {object} holder @param {string} name @param {() => unknown} get */
const bind = (holder, name, get) => Object.defineProperty(holder, name, { get, enumerable: true, configurable: true });

/** @param {Error} error @param {string} path @param {number} line */
const at = (error, path, line) => Object.assign(error, { stack: `${error}\n    at ${path}:${line}:1` });

/** What a module's code finds beside Node's globals. @param {Run} run @param {string} path @param {Module} module */
function scopeOf(run, path, module) {
  /** @param {string} specifier */
  function require(specifier) {
    const found = load(run, specifier, path, true);
    if (found.running && !found.hasRun)
      throw new Error(`${specifier} awaits at its top level, so it cannot be required`);
    return found.exports;
  }
  require.resolve = (/** @type {string} */ specifier) => find(run, specifier, path, true);
  require.cache = {};
  const studio = {
    meta: {
      url: pathToFileURL(path).href,
      filename: path,
      dirname: dirname(path),
      main: false,
      env: process.env,
      resolve: (/** @type {string} */ specifier) => pathToFileURL(find(run, specifier, path, false)).href,
    },
    /** @param {Record<string, () => unknown>} getters */
    export: (getters) => Object.entries(getters).forEach(([name, get]) => bind(module.exports, name, get)),
    import: (/** @type {unknown} */ specifier) => importFrom(run, String(specifier), path),
    /** Null stands for a fragment. @param {unknown} type @param {unknown[]} rest */
    jsx: (type, ...rest) => require("react").createElement(type ?? require("react").Fragment, ...rest),
    answer: answerFunction.bind(null, run),
  };
  const commonJs = { module, exports: module.exports, require, __filename: path, __dirname: dirname(path) };
  return Object.assign(Object.create(null), globalsOf(run), commonJs, { __studio: studio });
}

/**
 * Binds and runs a module's imports, and then its code. It yields what it has to wait for.
 * @param {Run} run @param {string} path @param {Module} module
 */
function* evaluation(run, path, module) {
  const keepsImports = Boolean(resolverOf(run).optionsIn(dirname(path)).verbatimModuleSyntax);
  const { isModule, imports, start } = compile(run, path, keepsImports);
  const scope = scopeOf(run, path, module);
  module.isModule = isModule;
  if (!isModule) return void start(scope).call(module.exports);
  Object.defineProperty(module.exports, "__esModule", { value: true });
  const code = start(scope)();
  // This step only defines its exports, which a module in a circle with it may read.
  const defined = code.next();
  /** @type {Module[]} */
  const found = [];
  imports.forEach(({ names }, index) => {
    for (const [local, name] of Object.entries(names))
      bind(scope, local, () => found[index] && exported(found[index], name));
  });
  for (const { specifier, line, needed, exportsAll } of imports) {
    const other = load(run, specifier, path, false, line);
    found.push(other);
    if (other.running && !other.hasRun) yield other.running;
    const missing = other.isModule && other.hasRun && needed.find((name) => !(name in other.exports));
    if (missing) throw at(new SyntaxError(`${specifier} has no export \`${missing}\``), path, line);
    for (const name of exportsAll ? Object.keys(other.exports) : []) {
      if (name !== "default" && !Object.hasOwn(module.exports, name))
        bind(module.exports, name, () => other.exports[name]);
    }
  }
  const ran = code.next();
  if (defined instanceof Promise) yield ran;
}

/** Without a pause for as long as nothing awaits, since `require` cannot wait. @param {Generator<Promise<unknown>>} steps @param {Module} module @returns {Promise<void> | undefined} */
function proceed(steps, module) {
  const step = steps.next();
  if (!step.done) return step.value.then(() => proceed(steps, module));
  module.hasRun = true;
}

/** @param {Run} run @param {string} specifier @param {string} from @param {boolean} isRequired @param {number} [line] */
function find(run, specifier, from, isRequired, line) {
  const path = isBuiltin(specifier) ? specifier : resolverOf(run).find(specifier, from, isRequired);
  if (path) return path;
  const advice = /^[./]/.test(specifier) ? "" : ". Install the project's packages, or check `paths` in tsconfig.json";
  const code = isRequired ? "MODULE_NOT_FOUND" : "ERR_MODULE_NOT_FOUND";
  const error = Object.assign(new Error(`cannot find \`${specifier}\`${advice}`), { code });
  throw line ? at(error, from, line) : error;
}

/**
 * @param {Run} run @param {string} specifier @param {string} from @param {boolean} isRequired @param {number} [line]
 * @returns {Module}
 */
function load(run, specifier, from, isRequired, line) {
  if (MARKERS.includes(specifier)) return { exports: {}, isModule: true };
  if (/^(node:)?module$/.test(specifier)) return withOwnRequire(run);
  const path = find(run, specifier, from, isRequired, line);
  if (!isProjects(path) || path.endsWith(".node")) return loadLibrary(run, specifier, path);
  const known = run.modules.get(path);
  if (known) return known;
  /** @type {Module} */
  const module = { exports: {}, isModule: false };
  run.modules.set(path, module);
  try {
    if (path.endsWith(".json")) module.exports = JSON.parse(fs.readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
    else if (/\.(md|txt)$/.test(path)) module.exports = fs.readFileSync(path, "utf8");
    else module.running = proceed(evaluation(run, path, module), module);
  } catch (error) {
    run.modules.delete(path);
    throw error;
  }
  return module;
}

/** Node's `createRequire` would load the project's files past all this. @param {Run} run @returns {Module} */
function withOwnRequire(run) {
  const real = requireHere("node:module");
  /** @param {string | URL} from */
  const own = (from) => {
    const path = String(from).startsWith("file:") ? requireHere("node:url").fileURLToPath(from) : String(from);
    return scopeOf(run, path, { exports: {}, isModule: false }).require;
  };
  return {
    exports: new Proxy(real, { get: (_, name) => (name === "createRequire" ? own : real[name]) }),
    isModule: false,
  };
}

/** As `import()` in the file `from` would. @param {Run} run @param {string} specifier @param {string} from */
export async function importFrom(run, specifier, from) {
  const module = load(run, specifier, from, false);
  await module.running;
  return exported(module, "*");
}

/** For a caller that cannot wait. @param {Run} run @param {string} path */
export function exportsOf(run, path) {
  return exported(load(run, path, path, false), "*");
}

/** The export that `FILE#NAME` names, and its path. `NAME` may go on, as in `mastra.supportAgent`. @param {Run} run @param {string} file @param {string} name */
export async function importNamed(run, file, name) {
  const path = resolve(run.root, file);
  const exports = await importFrom(run, path, path);
  const [first, ...rest] = name.split(".");
  if (exports[first] === undefined) {
    throw new Misuse(`is no export of its file, which has ${Object.keys(exports).join(", ") || "none"}`);
  }
  const value = exports[first];
  return { value, rest, found: rest.reduce((holder, key) => holder?.[key], value), path };
}
