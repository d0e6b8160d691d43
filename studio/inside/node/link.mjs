// The host's line to the studio. Each side asks, and the other answers, in JSON lines.

import { writeSync } from "node:fs";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";

/** @typedef {{id: number, run: number, operation: string, args: any[]}} Request */
/** @typedef {{answers: number, value?: any, error?: string}} Answer */

const { port1: port, port2 } = new MessageChannel();
const arrivals = new Int32Array(new SharedArrayBuffer(4));
/** @type {Map<number, (answer: Answer) => void>} */
const waiting = new Map();
/** @type {(request: Request) => void} */
let onRequest = () => {};
let questions = 0;

/** @param {string} _key @param {unknown} value */
export const withoutBigInts = (_key, value) => (typeof value === "bigint" ? Number(value) : value);

/** @param {string} kind @param {object} fields */
export function send(kind, fields) {
  // A program that shares this output may have left a line unfinished.
  let data = Buffer.from(`\n${JSON.stringify({ studio: kind, ...fields }, withoutBigInts)}\n`);
  while (data.length) {
    try {
      data = data.subarray(writeSync(1, data));
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
    }
  }
}

/** @param {Request | Answer} message */
function take(message) {
  if (!("answers" in message)) return onRequest(message);
  waiting.get(message.answers)?.(message);
  waiting.delete(message.answers);
}

/** @param {Answer} answer */
function valueOf({ value, error }) {
  if (error !== undefined) throw new Error(error);
  return value;
}

/** @param {number} run @param {string} operation @param {unknown[]} args */
export async function ask(run, operation, args) {
  const id = ++questions;
  send("ask", { id, run, operation, args });
  return valueOf(await new Promise((resolve) => waiting.set(id, resolve)));
}

/** For `require`, and for a tool that is not async. @param {number} run @param {string} operation @param {unknown[]} args */
export function askAndBlock(run, operation, args) {
  const id = ++questions;
  send("ask", { id, run, operation, args });
  while (true) {
    const seen = Atomics.load(arrivals, 0);
    const line = receiveMessageOnPort(port);
    if (!line) {
      Atomics.wait(arrivals, 0, seen);
      continue;
    }
    const message = JSON.parse(line.message);
    if (message.answers === id) return valueOf(message);
    queueMicrotask(() => take(message));
  }
}

/** @param {(request: Request) => void} listener */
export function listen(listener) {
  onRequest = listener;
  port.on("message", (line) => take(JSON.parse(line)));
  const options = { workerData: { port: port2, arrivals }, transferList: [port2], env: {}, execArgv: [] };
  new Worker(new URL("reader.cjs", import.meta.url), options).unref();
}
