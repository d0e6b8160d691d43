// Makes a function of a module's source, which each run calls for a copy of its own. Lines stay where they are.

import fs from "node:fs";
import Module from "node:module";
import { Script } from "node:vm";
import { isTypeScript } from "./resolving.mjs";
import { Misuse } from "./run.mjs";

/**
 * @typedef {object} Import
 * @property {string} specifier
 * @property {number} line
 * @property {Record<string, string>} names What each local name stands for there. `*` is the whole module.
 * @property {string[]} needed The names there that code uses, so that they cannot be types.
 * @property {boolean} exportsAll
 */
/** @typedef {{isModule: boolean, imports: Import[], start: (scope: object) => Function}} Compiled */

/** The latest version of each file. @type {Map<string, {source: string, compiled: Compiled}>} */
const cache = new Map();

/** @param {unknown} error @param {string} path */
function asSyntaxError(error, path) {
  const { message, stack = "" } = /** @type {Error} */ (error);
  const line = /^.*:(\d+)$/m.exec(stack)?.[1] ?? 1;
  return Object.assign(new SyntaxError(message), { stack: `SyntaxError: ${message}\n    at ${path}:${line}:1` });
}

/** @param {import("./run.mjs").Run} run @param {string} source @param {string} path */
function withoutTypes(run, source, path) {
  if (!Module.stripTypeScriptTypes) throw new Misuse(`needs Node 22.13 or later, and this is ${process.version}`);
  try {
    return Module.stripTypeScriptTypes(source);
  } catch {
    // Few files have more than types, so the studio is asked only now.
  }
  try {
    return Module.stripTypeScriptTypes(run.askAndBlock("withTypesOnly", source, path), { sourceUrl: path });
  } catch (error) {
    throw asSyntaxError(error, path);
  }
}

/** @param {import("./run.mjs").Run} run @param {string} path @param {boolean} keepsImports @returns {Compiled} */
export function compile(run, path, keepsImports) {
  let source = fs
    .readFileSync(path, "utf8")
    .replace(/^\uFEFF/, "")
    .replace(/^#!/, "//");
  if (run.filesWithTools.includes(path)) source = run.askAndBlock("replaceBodies", path, source);
  const cached = cache.get(path);
  if (cached?.source === keepsImports + source) return cached.compiled;
  const code = isTypeScript(path) || path.endsWith(".jsx") ? withoutTypes(run, source, path) : source;
  const { body, ...outline } = run.askAndBlock("asFunction", code, isTypeScript(path) && !keepsImports);
  let start;
  try {
    start = new Script(`(function(__scope){with(__scope){return ${body}}})`, { filename: path }).runInThisContext();
  } catch (error) {
    throw asSyntaxError(error, path);
  }
  cache.set(path, { source: keepsImports + source, compiled: { ...outline, start } });
  return { ...outline, start };
}
