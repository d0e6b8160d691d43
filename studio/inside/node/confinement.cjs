// Keeps a side of a comparison in its temporary copy, as `confinement.py` does in Python.
"use strict";

const childProcess = require("node:child_process");
const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const { basename, dirname, isAbsolute, join, resolve, sep } = require("node:path");
const { fileURLToPath } = require("node:url");

const { own, top, temp, caches, dotfiles } = JSON.parse(process.env.STUDIO_SIDE ?? "");
const { lstatSync, readlinkSync, symlinkSync, readdirSync, openSync, writeSync, closeSync, constants } = fs;
const files = join(own, "files");
const later = join(own, "later");
const MOST_LINKS = 40;

/** @param {string} path @param {string} folder */
const isUnder = (path, folder) => (path + sep).startsWith(folder + sep);
/** @param {string} path */
const isInstalled = (path) => path.split(sep).some((name) => ["node_modules", ".venv", "venv"].includes(name));

/** @param {string} path */
function statusOf(path) {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** @param {unknown} given */
function asPath(given) {
  const path = given instanceof URL || Buffer.isBuffer(given) ? String(given) : given;
  if (typeof path !== "string") return null;
  return path.startsWith("file:///") ? fileURLToPath(path) : resolve(path);
}

/** Node's own fails for a path that does not exist. @param {string} path @returns {string} */
function realPath(path, links = 0) {
  if (dirname(path) === path) return path;
  const here = join(realPath(dirname(path), links), basename(path));
  if (links > MOST_LINKS || !statusOf(here)?.isSymbolicLink()) return here;
  return realPath(resolve(dirname(here), readlinkSync(here)), links + 1);
}

/** Waits until no placeholder is on the way to this path. @param {unknown} given */
function fetchFile(given) {
  const path = asPath(given);
  let asked = null;
  while (path) {
    const real = realPath(path);
    if (real === asked || !isUnder(real, later)) return;
    asked = real;
    const request = join(own, "wanted", randomUUID());
    symlinkSync(files + asked.slice(later.length), request);
    while (statusOf(request)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  }
}

/** @param {unknown} given */
function listing(given) {
  fetchFile(given);
  const folder = asPath(given);
  if (!folder || !isUnder(folder, own) || !statusOf(realPath(folder))?.isDirectory()) return;
  for (const name of readdirSync(folder)) fetchFile(join(folder, name));
}

/** @param {string} action @param {string} real */
function refuse(action, real) {
  const message = `the agent ${action} ${real}, which is outside its side's copy. Use a relative path, or one from .env`;
  // Libraries and package managers make do where their own files are read-only.
  const isATools = real.startsWith(dotfiles) && !isUnder(real, top);
  if (!isATools && !isInstalled(real)) {
    const descriptor = openSync(join(own, "refusal"), "a");
    writeSync(descriptor, `${message}\n`);
    closeSync(descriptor);
  }
  throw Object.assign(new Error(message), { code: "EACCES" });
}

/** @param {string} real */
function checkWrite(real) {
  if (isUnder(real, own)) return;
  const isScratch = [temp, "/tmp", "/private/tmp"].includes(dirname(real)) && !statusOf(real)?.isDirectory();
  const isShared = isScratch || ["/dev", "/proc", ...caches].some((folder) => isUnder(real, folder));
  if (isUnder(real, top) || !isShared) refuse("would write to", real);
}

/** @param {unknown} given */
function writing(given) {
  fetchFile(given);
  const path = asPath(given);
  if (path) checkWrite(realPath(path));
}

/** It changes the name, and not what a link of that name leads to. @param {unknown} given */
function naming(given) {
  fetchFile(given);
  const path = asPath(given);
  if (path) checkWrite(join(realPath(dirname(path)), basename(path)));
}

/** @param {unknown} path @param {any} flags */
function opening(path, flags) {
  const writes = typeof flags === "number" ? flags & (constants.O_WRONLY | constants.O_RDWR) : /[wa+]/.test(flags);
  (writes && typeof flags !== "function" && flags !== undefined ? writing : fetchFile)(path);
}

/** What another program does with a path cannot be seen. @param {unknown[]} parts */
function starting(...parts) {
  const words = parts.flat().flatMap((part) => (typeof part === "string" ? part.split(/[\s'"<>=;|&]+/) : []));
  for (const word of words.filter(Boolean)) {
    fetchFile(word);
    const real = realPath(resolve(word));
    const isUsers = isUnder(real, top) && !isUnder(real, own) && !isInstalled(real) && !isInstalled(word);
    if (isAbsolute(word) && isUsers) refuse("starts a program with", real);
  }
}

/**
 * @param {(names: string[], observe: (...args: any[]) => void) => void} before
 * @param {(owner: object, key: string, observe: (...args: any[]) => void) => void} watchCalls
 */
exports.start = (before, watchCalls) => {
  before(["readFile", "createReadStream", "stat", "lstat", "access", "exists", "openAsBlob", "realpath"], fetchFile);
  before(["readdir", "opendir"], listing);
  before(["writeFile", "appendFile", "createWriteStream", "truncate", "chmod", "chown", "utimes"], writing);
  before(["unlink", "rm", "rmdir", "mkdtemp"], naming);
  before(["mkdir"], (path) => (statusOf(asPath(path) ?? "") ? fetchFile(path) : naming(path)));
  before(["open"], opening);
  before(["rename", "link"], (from, to) => [from, to].forEach(naming));
  before(["symlink"], (_, path) => naming(path));
  before(["copyFile", "cp"], (from, to) => {
    fetchFile(from);
    writing(to);
  });
  watchCalls(childProcess.ChildProcess.prototype, "spawn", (options) => starting(options.args, options.cwd));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) watchCalls(childProcess, name, starting);
  const home = files + realPath(os.homedir());
  if (process.platform !== "win32") os.homedir = () => home;
};
