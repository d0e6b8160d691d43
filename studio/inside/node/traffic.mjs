// Sends every model request to the gateway, since many clients read no variable for their address.

import current from "./current.cjs";
import { MARK, refuseNamesakes } from "./frameworks/ai_sdk/tools.mjs";
import { askThroughChat, VERCEL_PATH } from "./frameworks/ai_sdk/vercel_gateway.mjs";

const WITH_MODEL_IN_BODY = /\/(chat\/completions|responses|messages|messages\/count_tokens|embeddings|moderations)$/;
const GEMINI =
  /\/v1(alpha|beta)?\/models\/[^/]+:(generateContent|streamGenerateContent|countTokens|embedContent|batchEmbedContents)$/;
const KEY_HEADERS = ["x-api-key", "x-goog-api-key", "api-key"];

/** Its path at the gateway, if it is a model's request and not, say, an SMS for `/messages`. @param {URL} url @param {Request} request */
async function gatewayPath(url, request) {
  const gemini = GEMINI.exec(url.pathname);
  if (gemini) return gemini[0];
  const other = WITH_MODEL_IN_BODY.exec(url.pathname);
  const body =
    other &&
    (await request
      .clone()
      .json()
      .catch(() => null));
  return other && typeof (/** @type {any} */ (body)?.model) === "string" ? `/v1${other[0]}` : undefined;
}

export function routeModelRequests() {
  const { fetch } = globalThis;
  globalThis.fetch = async (input, options) => {
    const run = current.runs.getStore();
    const url = new URL(input instanceof Request ? input.url : String(input));
    const mayBeAModels = [WITH_MODEL_IN_BODY, GEMINI, VERCEL_PATH].some((path) => path.test(url.pathname));
    const [gateway, token] = run?.variables.STUDIO_TOOLS_URL?.split("/tools/") ?? [];
    if (!run || !token || !mayBeAModels) return fetch(input, options);
    const request = new Request(input, options);
    await refuseNamesakes(run, request);
    if (request.headers.has("ai-gateway-protocol-version")) return askThroughChat(run, request);
    const path = request.method === "POST" && (await gatewayPath(url, request));
    if (!path) return fetch(request);
    // A client that a library keeps may hold the token of an earlier conversation.
    const headers = new Headers(request.headers);
    for (const name of [...KEY_HEADERS, MARK]) headers.delete(name);
    url.searchParams.delete("key");
    headers.set("authorization", `Bearer ${token}`);
    if (url.origin !== gateway) headers.set("x-studio-meant-for", url.origin + url.pathname);
    const address = url.origin === gateway ? url : gateway + path + url.search;
    await run.told;
    return fetch(address, { method: "POST", headers, body: await request.arrayBuffer(), signal: request.signal });
  };
}
