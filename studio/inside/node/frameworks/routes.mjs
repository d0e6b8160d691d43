// A route handler, as Next.js has them. The studio is its client, and posts what `useChat` would.

import { importFrom } from "../modules.mjs";
import { currentRun, Misuse } from "../run.mjs";
import { driveChat } from "./ai_sdk/chats.mjs";
import { writingTheirOwnStream } from "./ai_sdk/index.mjs";
import { actAsTheClient, answerAsTheClient } from "./ai_sdk/tools.mjs";
import { contextOf } from "./turns.mjs";

/** @typedef {import("../run.mjs").Run} Run */
/** @typedef {import("./ai_sdk/chats.mjs").Chat} Chat */
/** @typedef {{id: string, role: string, parts: any[]}} Message */

/** @type {WeakMap<Run, any>} */
const requests = new WeakMap();
const nothing = () => {};

/** @param {Run} run */
const headersOf = (run) => new Headers({ "content-type": "application/json", ...run.metadata.headers });

/** What works only inside Next's own server. @type {Record<string, object>} */
const NEXT = {
  "next/headers": {
    headers: async () => headersOf(currentRun()),
    cookies: async () => requests.get(currentRun())?.cookies ?? new Map(),
    draftMode: async () => ({ isEnabled: false }),
  },
  // Work that is put off cannot change the response, and is where an app saves its chats.
  "next/server": { after: nothing, unstable_after: nothing, connection: async () => {} },
  "next/cache": {
    revalidatePath: nothing,
    revalidateTag: nothing,
    cacheLife: nothing,
    cacheTag: nothing,
    unstable_cache: (/** @type {unknown} */ load) => load,
  },
};

/** Its address follows from its file, and `metadata` fills segments such as `[id]`. @param {Run} run @param {string} path */
function addressOf(run, path) {
  const folders = path.slice(run.root.length).split("/").slice(1, -1);
  /** @type {Record<string, string>} */
  const params = {};
  const segments = folders.slice(folders.indexOf("app") + 1).flatMap((folder) => {
    const name = /^\[(\w+)\]$/.exec(folder)?.[1];
    if (!name) return folder.startsWith("(") ? [] : [folder];
    params[name] = String(run.metadata[name] ?? run.threadId);
    return [encodeURIComponent(params[name])];
  });
  return { url: `http://localhost:3000/${segments.join("/")}`, params };
}

/** @param {string} body */
function eventsIn(body) {
  const data = [...body.matchAll(/^data: ?(.*)$/gm)].map((line) => line[1]);
  return data.filter((each) => each !== "[DONE]").map((each) => JSON.parse(each));
}

/** The text of the last step. @param {any[]} parts */
function textOf(parts) {
  const last = parts.slice(parts.findLastIndex((part) => part.type === "step-start") + 1);
  return last.map((part) => (part.type === "text" ? part.text : "")).join("");
}

/** @implements {Chat} */
class RouteChat {
  /** @type {Message[]} */
  #messages = [];
  #run;
  #handler;
  #path;

  /** @param {Run} run @param {(request: Request, context: object) => any} handler @param {string} path */
  constructor(run, handler, path) {
    this.#run = run;
    this.#handler = handler;
    this.#path = path;
  }

  /** @param {import("./index.mjs").Turn} turn */
  add({ text, files }) {
    this.#settle("output-denied", false);
    const parts = files.map((file) => ({
      type: "file",
      mediaType: file.media_type,
      filename: file.name,
      url: file.url,
    }));
    this.#messages.push(this.#message("user", [...parts, { type: "text", text }]));
  }

  async ask() {
    const response = await this.#post();
    if (!(response instanceof Response)) throw new Misuse("returned no Response");
    if (!response.ok) {
      const body = (await response.text()).slice(0, 500);
      throw new Error(`the route answered with status ${response.status}${body && `: ${body}`}`);
    }
    if (response.headers.has("x-vercel-ai-ui-message-stream")) return this.#readMessage(response);
    if (
      response.headers.has("x-vercel-ai-data-stream") ||
      response.headers.get("content-type")?.includes("event-stream")
    ) {
      throw new Misuse("answered with events that are no UI message stream. Name a function that returns the answer");
    }
    const text = await response.text();
    this.#messages.push(this.#message("assistant", [{ type: "text", text }]));
    return text;
  }

  isWaiting() {
    return this.#partsIn("approval-requested").length > 0;
  }

  /** @param {boolean} approved */
  decide(approved) {
    this.#settle("approval-responded", approved);
  }

  async answerCalls() {
    const calls = this.#partsIn("input-available").filter((part) => !part.providerExecuted);
    for (const part of calls) {
      const answered = await answerAsTheClient(this.#run, part.toolName ?? part.type.replace("tool-", ""), part.input);
      if (answered)
        Object.assign(part, answered, { state: "output" in answered ? "output-available" : "output-error" });
    }
    return calls.length > 0 && calls.every((part) => part.state !== "input-available");
  }

  /** @param {string} role @param {any[]} parts @returns {Message} */
  #message(role, parts) {
    return { id: `message-${this.#messages.length + 1}`, role, parts };
  }

  /** @param {string} state */
  #partsIn(state) {
    return this.#messages.at(-1)?.parts.filter((part) => part.state === state) ?? [];
  }

  /** @param {string} state @param {boolean} approved */
  #settle(state, approved) {
    for (const part of this.#partsIn("approval-requested")) {
      Object.assign(part, { state, approval: { ...part.approval, approved } });
    }
  }

  async #post() {
    const run = this.#run;
    const last = this.#messages.at(-1);
    const messageId = last?.role === "assistant" ? last.id : undefined;
    const chat = { messages: this.#messages, trigger: "submit-message", messageId };
    const body = JSON.stringify({ id: run.threadId, ...contextOf(run), headers: undefined, ...chat });
    const { url, params } = addressOf(run, this.#path);
    const { NextRequest = Request } = await importFrom(run, "next/server", this.#path).catch(() => ({}));
    const request = new NextRequest(url, { method: "POST", headers: headersOf(run), body });
    requests.set(run, request);
    // Next 14 gives them as they are, and later versions as a promise.
    return this.#handler(request, { params: Object.assign(Promise.resolve(params), params) });
  }

  /** A stream that follows an approval or a result goes on with the last message. @param {Response} response */
  async #readMessage(response) {
    if (!writingTheirOwnStream.has(this.#run)) actAsTheClient(this.#run);
    const events = eventsIn(await response.text());
    const failure = events.find((event) => event.type === "error");
    if (failure) throw new Error(`the route's stream ended in an error: ${failure.errorText}`);
    const { readUIMessageStream } = await importFrom(this.#run, "ai", this.#path);
    const earlier = this.#messages.at(-1)?.role === "assistant" ? this.#messages.pop() : undefined;
    let message = earlier ?? this.#message("assistant", []);
    const known = message.parts.length;
    const stream = ReadableStream.from(events);
    for await (message of readUIMessageStream({ message, stream, terminateOnError: true }));
    this.#messages.push(message);
    return textOf(message.parts.slice(known));
  }
}

/** @type {import("./index.mjs").Framework} */
export default {
  adapt(specifier, exports) {
    const standIns = NEXT[specifier.replace(/\.js$/, "")];
    return specifier.startsWith("next/") && standIns ? { ...exports, ...standIns } : undefined;
  },

  async drive(run, { value, rest, path }) {
    if (rest.length || typeof value !== "function") return undefined;
    const { POST } = await importFrom(run, path, path);
    return value === POST ? driveChat(run, new RouteChat(run, value, path)) : undefined;
  },
};
