// A model string such as "openai/gpt-5.4-mini" goes to Vercel's AI Gateway, in a protocol of its own.
// That service also speaks Chat Completions, so such a request is made in that instead.

import { refuse } from "../../tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

export const VERCEL_PATH = /(\/v\d+\/ai)?\/(language|embedding)-model$/;
/** @type {Record<string, string>} */
const FINISHES = { stop: "stop", length: "length", tool_calls: "tool-calls", content_filter: "content-filter" };

/** @param {Run} run @param {string} what @returns {never} */
function refuseToSend(run, what) {
  const fix = 'Give the model through its provider\'s package, as in `openai("gpt-5.4-mini")`';
  return refuse(run, `the studio cannot send ${what} to Vercel's AI Gateway. ${fix}`);
}

/** @param {Run} run @param {any} part */
function userPart(run, part) {
  if (part.type === "text") return { type: "text", text: part.text };
  const data = part.data?.url ?? part.data?.data ?? part.data;
  if (typeof data !== "string") refuseToSend(run, `this kind of ${part.type}`);
  const url = /^(data|https?):/.test(data) ? data : `data:${part.mediaType};base64,${data}`;
  if (part.mediaType.startsWith("image")) return { type: "image_url", image_url: { url } };
  return { type: "file", file: { filename: part.filename, file_data: url } };
}

/** @param {Run} run @param {any} output */
function resultText(run, { type, value, reason }) {
  if (type === "execution-denied") return reason ?? "Tool call execution denied.";
  if (type !== "content") return type.endsWith("text") ? value : JSON.stringify(value);
  return value.map((/** @type {any} */ part) => part.text ?? refuseToSend(run, "a file in a tool's result")).join("\n");
}

/** @param {Run} run @param {{role: string, content: any}} message @returns {object[]} */
function chatMessages(run, { role, content }) {
  /** @param {string} type @returns {any[]} */
  const parts = (type) => content.filter((/** @type {any} */ part) => part.type === type);
  if (role === "system") return [{ role, content }];
  if (role === "tool") {
    return parts("tool-result").map((part) => ({
      role,
      tool_call_id: part.toolCallId,
      content: resultText(run, part.output),
    }));
  }
  if (role === "user") {
    const isOneText = content.length === 1 && content[0].type === "text";
    return [
      { role, content: isOneText ? content[0].text : content.map((/** @type {any} */ part) => userPart(run, part)) },
    ];
  }
  const calls = parts("tool-call").map((call) => ({
    id: call.toolCallId,
    type: "function",
    function: { name: call.toolName, arguments: JSON.stringify(call.input) },
  }));
  const text = parts("text").map((part) => part.text);
  const reasoning = parts("reasoning").flatMap((part) => part.providerOptions?.chat?.details ?? []);
  return [
    {
      role,
      content: text.join("") || null,
      tool_calls: calls.length ? calls : undefined,
      reasoning_details: reasoning.length ? reasoning : undefined,
    },
  ];
}

/** @param {Run} run @param {any} tool */
function chatTool(run, { type, id, name, description, inputSchema, strict }) {
  if (type !== "function") refuseToSend(run, `the provider's own tool \`${id}\``);
  return { type, function: { name, description, parameters: inputSchema, strict } };
}

/** @param {any} [format] */
function chatFormat({ type, schema, name = "response", description } = {}) {
  if (type !== "json") return undefined;
  return schema ? { type: "json_schema", json_schema: { name, description, schema } } : { type: "json_object" };
}

/** @param {Run} run @param {any} call */
function chatRequest(run, call) {
  const tools = call.tools?.length ? call.tools.map((/** @type {any} */ tool) => chatTool(run, tool)) : undefined;
  const { type, toolName } = call.toolChoice ?? {};
  return {
    messages: call.prompt.flatMap((/** @type {any} */ message) => chatMessages(run, message)),
    tools,
    tool_choice: tools && (type === "tool" ? { type: "function", function: { name: toolName } } : type),
    response_format: chatFormat(call.responseFormat),
    max_tokens: call.maxOutputTokens,
    temperature: call.temperature,
    top_p: call.topP,
    top_k: call.topK,
    frequency_penalty: call.frequencyPenalty,
    presence_penalty: call.presencePenalty,
    stop: call.stopSequences,
    seed: call.seed,
    reasoning_effort: call.reasoning === "provider-default" ? undefined : call.reasoning,
    providerOptions: Object.keys(call.providerOptions ?? {}).length ? call.providerOptions : undefined,
  };
}

/** @param {any} reply @param {boolean} isFlat As it is in version 5 of the SDK. */
function generated({ choices: [{ message, finish_reason: raw }], usage }, isFlat) {
  /** @type {any[]} */
  const content = [];
  if (message.reasoning || message.reasoning_details) {
    const providerMetadata = { chat: { details: message.reasoning_details ?? [] } };
    content.push({ type: "reasoning", text: message.reasoning ?? "", providerMetadata });
  }
  if (message.content) content.push({ type: "text", text: message.content });
  for (const { id, function: call } of message.tool_calls ?? []) {
    content.push({ type: "tool-call", toolCallId: id, toolName: call.name, input: call.arguments });
  }
  const unified = FINISHES[raw] ?? "other";
  const { prompt_tokens: input, completion_tokens: output, total_tokens: totalTokens } = usage ?? {};
  if (isFlat)
    return { content, finishReason: unified, usage: { inputTokens: input, outputTokens: output, totalTokens } };
  return {
    content,
    finishReason: { unified, raw },
    usage: { inputTokens: { total: input }, outputTokens: { total: output } },
  };
}

/** @param {{content: any[]}} result */
function asStream({ content, ...end }) {
  const parts = content.flatMap((part, index) => {
    if (part.type === "tool-call") return [part];
    const id = String(index);
    return [
      { type: `${part.type}-start`, id, providerMetadata: part.providerMetadata },
      { type: `${part.type}-delta`, id, delta: part.text },
      { type: `${part.type}-end`, id },
    ];
  });
  const events = [{ type: "stream-start", warnings: [] }, ...parts, { type: "finish", ...end }];
  const body = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
  return new Response(body, { headers: { "content-type": "text/event-stream" } });
}

/** @param {Run} run @param {Request} request */
export async function askThroughChat(run, request) {
  const { headers, signal } = request;
  /** @type {any} */
  const call = await request.json();
  /** @param {string} path @param {object} body */
  const post = (path, body) =>
    fetch(request.url.replace(VERCEL_PATH, path), {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal,
    });
  const model = headers.get("ai-language-model-id");
  const response = await (model
    ? post("/v1/chat/completions", { model, ...chatRequest(run, call) })
    : post("/v1/embeddings", { model: headers.get("ai-model-id"), input: call.values ?? call.input }));
  if (!response.ok) return response;
  /** @type {any} */
  const reply = await response.json();
  if (!model) return Response.json({ embeddings: reply.data.map((/** @type {any} */ each) => each.embedding) });
  const result = generated(reply, headers.get("ai-language-model-specification-version") === "2");
  return headers.get("ai-language-model-streaming") === "true" ? asStream(result) : Response.json(result);
}
