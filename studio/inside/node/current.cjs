// Where the code at work is: in which run, and at which lines. The hook shares this with the host, so it is CommonJS.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");

/**
 * The run that the code at work belongs to. There is none in a `command`, whose process serves one conversation.
 * @type {AsyncLocalStorage<import("./run.mjs").Run | undefined>}
 */
exports.runs = new AsyncLocalStorage();

/** The file and line of each frame, the innermost first. @param {string} stack @returns {[string, number][]} */
exports.placesIn = (stack) =>
  Array.from(stack.matchAll(/^ +at (?:async )?(?:.*? \()?(.+):(\d+):\d+\)?$/gm), ([, file, line]) => [
    file,
    Number(line),
  ]);
