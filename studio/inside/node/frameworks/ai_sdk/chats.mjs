// Takes a chat through its turns, and keeps its messages as an app on the AI SDK does.

import { text as wholeText } from "node:stream/consumers";
import { Misuse } from "../../run.mjs";
import { driverOf } from "../turns.mjs";
import { isForTheClient, isStructured, reportGenerations } from "./generations.mjs";
import { answerAsTheClient } from "./tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */
/** @typedef {import("../index.mjs").Turn} Turn */
/**
 * @typedef {object} Chat
 * @property {(turn: Turn) => void} add Adds the user's message. An open request for approval lapses.
 * @property {() => Promise<unknown>} ask Gives the messages to the app, and returns its output.
 * @property {() => boolean} isWaiting Whether a request for approval is open.
 * @property {(approved: boolean) => void} decide Answers all open requests.
 * @property {() => Promise<boolean>} answerCalls Answers the calls that are left to the client. Whether it could.
 */

/** @param {Run} run @param {Chat} chat @returns {import("../index.mjs").Driver} */
export function driveChat(run, chat) {
  /** @type {unknown} */
  let output;
  async function proceed() {
    do output = await reportGenerations(run, await chat.ask());
    while ((await chat.answerCalls()) && !chat.isWaiting());
  }
  return driverOf({
    send(turn) {
      chat.add(turn);
      return proceed();
    },
    answer(approved) {
      chat.decide(approved);
      return proceed();
    },
    isWaiting: () => chat.isWaiting(),
    output: () => output,
  });
}

/** @param {any} value */
const isResult = (value) =>
  typeof value === "object" && "usage" in value && "response" in value && "finishReason" in value;

/** A stream keeps its errors to itself unless it is read. @param {any} result */
async function finish(result) {
  for await (const part of result.fullStream ?? []) {
    if (part.type === "error") throw part.error;
  }
}

/** @param {any} call @param {object} output */
const resultOf = ({ toolCallId, toolName }, output) => ({ type: "tool-result", toolCallId, toolName, output });

/** @param {{output: unknown} | {errorText: string}} answered */
function forTheModel(answered) {
  if ("errorText" in answered) return { type: "error-text", value: answered.errorText };
  return { type: typeof answered.output === "string" ? "text" : "json", value: answered.output };
}

/** @implements {Chat} */
export class ModelChat {
  /** @type {{role: string, content: unknown}[]} */
  #messages = [];
  /** @type {any[]} */
  #requests = [];
  /** The calls that have neither a result nor a request for approval. @type {any[]} */
  #calls = [];
  #run;
  #respond;

  /** @param {Run} run @param {(messages: any[]) => any} respond Gives a result of the AI SDK, or the answer itself. */
  constructor(run, respond) {
    this.#run = run;
    this.#respond = respond;
  }

  /** @param {Turn} turn */
  add({ text, files }) {
    this.#addResults(this.#requests.splice(0).map(({ toolCall }) => resultOf(toolCall, { type: "execution-denied" })));
    const parts = files.map((file) => ({
      type: "file",
      mediaType: file.media_type,
      filename: file.name,
      data: file.url,
    }));
    this.#messages.push({ role: "user", content: parts.length ? [{ type: "text", text }, ...parts] : text });
  }

  async ask() {
    const returned = await this.#respond(this.#messages);
    if (returned === undefined || returned === null) throw new Misuse("returned nothing; it should return the answer");
    if (returned instanceof Response) throw new Misuse("returned a Response. Name the route's `POST` as the target");
    if (isResult(returned)) return this.#read(returned);
    const output = returned[Symbol.asyncIterator] ? await wholeText(returned) : returned;
    this.#addAnswer(output);
    return output;
  }

  isWaiting() {
    return this.#requests.length > 0;
  }

  /** @param {boolean} approved */
  decide(approved) {
    this.#addResults(
      this.#requests.splice(0).map(({ approvalId }) => ({ type: "tool-approval-response", approvalId, approved })),
    );
  }

  async answerCalls() {
    const calls = this.#calls.splice(0);
    const results = [];
    for (const call of calls) {
      const answered = await answerAsTheClient(this.#run, call.toolName, call.input);
      if (answered) results.push(resultOf(call, forTheModel(answered)));
    }
    this.#addResults(results);
    return calls.length > 0 && results.length === calls.length;
  }

  /** @param {object[]} content */
  #addResults(content) {
    if (content.length) this.#messages.push({ role: "tool", content });
  }

  /** The app may have added its own messages, as a loop does. @param {unknown} output */
  #addAnswer(output) {
    const content = typeof output === "string" ? output : JSON.stringify(output);
    if (this.#messages.at(-1)?.role !== "assistant") this.#messages.push({ role: "assistant", content });
  }

  /** @param {any} result */
  async #read(result) {
    await finish(result);
    if (!("steps" in result)) {
      this.#addAnswer(await result.object);
      return result.object;
    }
    const added = (await result.responseMessages) ?? (await result.response).messages;
    const hasKeptThem = added.length > 0 && JSON.stringify(added.at(-1)) === JSON.stringify(this.#messages.at(-1));
    if (!hasKeptThem) this.#messages.push(...added);
    /** @type {{content: any[], toolCalls: any[], text: string}} */
    const last = (await result.steps).at(-1);
    const { content, toolCalls, text } = last;
    this.#calls = toolCalls.filter(isForTheClient(last));
    this.#requests = content.filter((part) => part.type === "tool-approval-request" && !part.isAutomatic);
    const endsAtACall = toolCalls.some((call) => !call.providerExecuted);
    if (endsAtACall || !(await isStructured(this.#run, result))) return text;
    return (await result.output) ?? result.experimental_output ?? text;
  }
}
