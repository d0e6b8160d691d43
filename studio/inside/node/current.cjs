// The hook and the host share this, and the hook must be CommonJS.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");

/**
 * The run that the code at work belongs to. There is none in a `command`, whose process serves one conversation.
 * @type {AsyncLocalStorage<import("./run.mjs").Run | undefined>}
 */
exports.runs = new AsyncLocalStorage();
