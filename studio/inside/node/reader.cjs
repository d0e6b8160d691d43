// A thread that reads the studio's lines, so that the main thread can wait for one without returning to its loop.
"use strict";

const { readSync } = require("node:fs");
const { workerData } = require("node:worker_threads");

const { port, arrivals } = workerData;
const buffer = Buffer.alloc(2 ** 16);
let pieces = [];

for (let size; (size = readSync(0, buffer)) > 0;) {
  let rest = buffer.subarray(0, size);
  for (let end; (end = rest.indexOf("\n")) >= 0; rest = rest.subarray(end + 1)) {
    port.postMessage(Buffer.concat([...pieces, rest.subarray(0, end)]).toString());
    pieces = [];
    Atomics.add(arrivals, 0, 1);
    Atomics.notify(arrivals, 0);
  }
  pieces.push(Buffer.from(rest));
}
process.kill(process.pid, "SIGKILL"); // The studio has gone.
