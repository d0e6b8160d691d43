// Finds the file that an import names, as `tsx` and bundlers do. Each look goes through `fs`, so that it is watched.

import fs from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute, join, resolve, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { currentRun } from "./run.mjs";

const ENDINGS = [".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs", ".json"];
const COMMENTS_AND_LAST_COMMAS = /("(?:[^"\\]|\\.)*")|\/\/.*|\/\*[^]*?\*\/|,(?=(?:\s|\/\/.*|\/\*[^]*?\*\/)*[}\]])/g;

/** @typedef {{baseUrl?: string, paths?: Record<string, string[]>, pathsBase?: string, verbatimModuleSyntax?: boolean}} Options */

/** @param {string} path */
const isFile = (path) => fs.existsSync(path) && fs.statSync(path).isFile();

/** @param {string} path */
export const isTypeScript = (path) => /\.([cm]?ts|tsx)$/.test(path);

/** A package of the workspace is the project's too, since its link leads out of `node_modules`. @param {string} path */
export const isProjects = (path) =>
  isAbsolute(path) && (isTypeScript(path) || !path.split(sep).includes("node_modules"));

/** TypeScript imports `a.ts` as `a.js`. @param {string} stem */
function fileAt(stem) {
  const typed = stem.replace(/\.([cm]?)js(x?)$/, ".$1ts$2");
  const candidates = [typed, stem, ...(stem.endsWith(".js") ? [`${typed}x`] : [])];
  const found = [stem, join(stem, "index")].flatMap((each) => ENDINGS.map((ending) => each + ending));
  const path = [...candidates, ...found].find(isFile);
  return path && fs.realpathSync.native(path);
}

/** @param {string} path @returns {Options} */
function readOptions(path) {
  const text = fs
    .readFileSync(path, "utf8")
    .replace(/^\uFEFF/, "")
    .replace(COMMENTS_AND_LAST_COMMAS, "$1");
  let config;
  try {
    config = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new SyntaxError(`${path} is not JSON: ${/** @type {Error} */ (error).message}`, { cause: error });
  }
  const own = config.compilerOptions ?? {};
  if (own.baseUrl) own.baseUrl = resolve(dirname(path), own.baseUrl);
  if (own.paths) own.pathsBase = dirname(path);
  const bases = [config.extends ?? []].flat().flatMap((name) => baseConfig(name, path) ?? []);
  return Object.assign({}, ...bases.map(readOptions), own);
}

/** @param {string} name @param {string} from */
function baseConfig(name, from) {
  for (const each of [name, `${name}.json`, `${name}/tsconfig.json`]) {
    const path = each.startsWith(".") ? resolve(dirname(from), each) : packageFile(each, from, true);
    if (path?.endsWith(".json") && isFile(path)) return path;
  }
}

/** The nearest file of that name in `folder` or above it. @param {string} folder @param {string} name @returns {string | undefined} */
function nearest(folder, name) {
  if (isFile(join(folder, name))) return fs.realpathSync.native(join(folder, name));
  return folder === dirname(folder) ? undefined : nearest(dirname(folder), name);
}

/**
 * Node reads a package.json past `fs`, and only once, though it decides which of the project's files runs.
 * @param {string} specifier @param {string} from
 */
function noteManifests(specifier, from) {
  const name = specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
  for (const wanted of ["package.json", `node_modules/${name}/package.json`]) {
    const path = nearest(dirname(from), wanted);
    if (path && isProjects(path) && isFile(path)) currentRun().askAndBlock("noteManifest", path);
  }
}

/** @type {Map<string, string>} */
const libraries = new Map();

/** @param {string} specifier @param {string} from @param {boolean} isRequired */
function packageFile(specifier, from, isRequired) {
  const key = `${isRequired} ${dirname(from)} ${specifier}`;
  if (libraries.has(key)) return libraries.get(key);
  noteManifests(specifier, from);
  const ways = [
    () => fileAt(fileURLToPath(import.meta.resolve(specifier, pathToFileURL(from).href))),
    () => createRequire(from).resolve(specifier),
  ];
  for (const way of isRequired ? ways.toReversed() : ways) {
    try {
      const path = way();
      if (path && !isProjects(path)) libraries.set(key, path);
      if (path) return path;
    } catch {
      // The other way may find it.
    }
  }
}

/** For one run, in which files are taken to stay as they are. */
export class Resolver {
  /** @type {Map<string, Options>} */
  #options = new Map();

  /** Those of the nearest tsconfig.json. @param {string} folder @returns {Options} */
  optionsIn(folder) {
    let options = this.#options.get(folder);
    if (!options) {
      const path = ["tsconfig.json", "jsconfig.json"].map((name) => join(folder, name)).find(isFile);
      const isLast = folder === dirname(folder) || fs.existsSync(join(folder, ".git"));
      options = path ? readOptions(path) : isLast ? {} : this.optionsIn(dirname(folder));
      this.#options.set(folder, options);
    }
    return options;
  }

  /** @param {string} specifier @param {string} from */
  #mapped(specifier, from) {
    const { paths = {}, baseUrl, pathsBase = "" } = this.optionsIn(dirname(from));
    const fitting = Object.keys(paths).filter((pattern) => {
      const [start, end] = pattern.split("*");
      return end === undefined ? specifier === start : specifier.startsWith(start) && specifier.endsWith(end);
    });
    const [pattern] = fitting.toSorted((one, other) => other.split("*")[0].length - one.split("*")[0].length);
    const stems = baseUrl ? [resolve(baseUrl, specifier)] : [];
    if (!pattern) return stems;
    const [start, end = ""] = pattern.split("*");
    const middle = specifier.slice(start.length, specifier.length - end.length);
    return [
      ...paths[pattern].map((each) =>
        resolve(
          baseUrl ?? pathsBase,
          each.replace("*", () => middle),
        ),
      ),
      ...stems,
    ];
  }

  /** Undefined if there is none. @param {string} specifier @param {string} from @param {boolean} isRequired */
  find(specifier, from, isRequired) {
    if (specifier.startsWith("file:")) return fileAt(fileURLToPath(specifier));
    if (/^\.\.?(\/|$)/.test(specifier) || isAbsolute(specifier)) return fileAt(resolve(dirname(from), specifier));
    for (const stem of this.#mapped(specifier, from)) {
      const path = fileAt(stem);
      if (path) return path;
    }
    return packageFile(specifier, from, isRequired);
  }
}
