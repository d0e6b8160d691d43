// A thread that reads the studio's lines, so that the main thread can wait for one without returning to its loop.
"use strict";

const { createReadStream } = require("node:fs");
const { workerData } = require("node:worker_threads");

const { port, arrivals } = workerData;
// It must not block: native libraries call `process.report.getReport()`, which waits for every thread.
const input = createReadStream("", { fd: 0, encoding: "utf8" });
let unfinished = "";

input.on("data", (text) => {
  const lines = String(text).split("\n");
  lines[0] = unfinished + lines[0];
  unfinished = lines.pop() ?? "";
  for (const line of lines) {
    port.postMessage(line);
    Atomics.add(arrivals, 0, 1);
    Atomics.notify(arrivals, 0);
  }
});
input.on("close", () => process.kill(process.pid, "SIGKILL")); // The studio has gone.
