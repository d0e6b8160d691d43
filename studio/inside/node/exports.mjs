// What a suite names as `FILE#EXPORT`, other than its target: schemas, models, a patcher and scorers.

import { importNamed } from "./modules.mjs";
import { Misuse } from "./run.mjs";
import { jsonSchemaOf, violationsOf } from "./schemas.mjs";
import { isMastraScorer, score } from "./scorers.mjs";

/** @typedef {import("./run.mjs").Run} Run */

const TOOL_KEYS = ["inputSchema", "outputSchema", "parameters", "execute", "invoke"];

/** A whole tool may stand for its schema. @param {any} found @param {string[]} keys */
function schemaIn(found, keys) {
  const isATool = !found["~standard"] && TOOL_KEYS.some((key) => found[key]);
  const schema = isATool ? keys.map((key) => found[key]).find(Boolean) : found;
  if (!schema) throw new Misuse(`is a tool that has no ${keys[0]}`);
  return schema;
}

/** @param {any} schema */
async function requiredJsonSchema(schema) {
  const document = await jsonSchemaOf(schema);
  if (document) return document;
  throw new Misuse(
    "gives no JSON Schema. Name a Zod schema or a JSON Schema; wrap Valibot's in toStandardJsonSchema()",
  );
}

/** A router string, Mastra's `{id, url}`, or a model object of the AI SDK. @param {any} model */
function modelOf(model) {
  const id = typeof model === "string" ? model : !model?.modelId && model?.id;
  if (id) return { name: id.replace(/^([^/:]+)\//, "$1:"), url: model.url };
  const provider = model?.providerId ?? model?.provider;
  if (typeof provider !== "string" || !model.modelId) {
    throw new Misuse(
      'holds something that is no model. Give a string such as "google/NAME", a model object, or a list',
    );
  }
  const { baseURL, url } = model.config ?? model;
  const address = typeof url === "function" ? url({ path: "/", modelId: model.modelId }) : url;
  return { name: `${provider.split(".")[0]}:${model.modelId}`, url: baseURL ?? address };
}

/** @param {any} entry */
function entryOf(entry) {
  if (!entry?.model) return { model: modelOf(entry) };
  const { id, maxRetries, enabled, modelSettings, providerOptions } = entry;
  return { model: modelOf(entry.model), id, maxRetries, enabled, modelSettings, providerOptions };
}

/** @type {Record<string, (run: Run, found: any, ...args: any[]) => unknown>} */
const USES = {
  function(_, found) {
    if (typeof found !== "function" && !isMastraScorer(found)) throw new Misuse("is no function and no Mastra scorer");
  },
  config(_, found) {
    const isWhole = Array.isArray(found.model) || (found.model && found.defaultOptions);
    return { model: [isWhole ? found.model : found].flat().map(entryOf), defaultOptions: found.defaultOptions };
  },
  input_schema: (_, found) => requiredJsonSchema(schemaIn(found, ["inputSchema", "parameters", "schema"])),
  async output_schema(_, found) {
    const schema = schemaIn(found, ["outputSchema"]);
    // No model sees it, and it judges the mocks itself.
    return schema["~standard"] ? ((await jsonSchemaOf(schema)) ?? {}) : requiredJsonSchema(schema);
  },
  violations: (_, found, values) => violationsOf(schemaIn(found, ["outputSchema"]), values),
  async patch(_, found, tool, /** @type {unknown[]} */ responses) {
    const patched = await Promise.all(responses.map((response) => found(tool, response)));
    if (patched.includes(undefined)) throw new Misuse(`returned nothing for ${tool}; a patcher returns the response`);
    return patched;
  },
  score,
};

/** @param {Run} run @param {string} use @param {string} file @param {string} name @param {unknown[]} args */
export async function useExport(run, use, file, name, ...args) {
  const { found } = await importNamed(run, file, name);
  if (found === undefined || found === null) throw new Misuse(`is ${found}`);
  return USES[use](run, found, ...args);
}
