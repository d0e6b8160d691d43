// Holds values against the app's own schemas: Standard Schema (Zod, Valibot), the AI SDK's objects, or JSON Schema.

import { perRun } from "./run.mjs";
import { fromZod3 } from "./schemas-zod3.mjs";

/** @typedef {import("./run.mjs").Run} Run */
/** @typedef {{input?: any, output?: any}} ToolSchemas */
/** @typedef {{path: (string | number)[], message: string}} Violation */

/** @type {(run: Run) => Map<string, ToolSchemas>} */
const noted = perRun(() => new Map());

/** The AI SDK also takes a function that makes one. @param {any} schema */
const made = (schema) => (typeof schema === "function" && !schema["~standard"] ? schema() : schema);

/** Zod 4 has no JSON Schema for a `Date`. @param {any} part */
function dateAsText({ zodSchema, jsonSchema }) {
  if (zodSchema._zod.def.type === "date") Object.assign(jsonSchema, { type: "string", format: "date-time" });
}

/** Of what it accepts. Null if it does not say. @param {any} given @returns {Promise<object | null>} */
export async function jsonSchemaOf(given) {
  const schema = made(given);
  const standard = schema?.["~standard"];
  let found = null;
  if (standard?.jsonSchema) {
    found = standard.jsonSchema.input({
      target: "draft-07",
      libraryOptions: { unrepresentable: "any", override: dateAsText },
    });
  } else if (schema?._def?.typeName) found = fromZod3(schema);
  else if (!standard) found = (await schema?.jsonSchema) ?? schema;
  if (!found || typeof found !== "object") return null;
  const { $schema: _, ...document } = found;
  return document;
}

/** It may be a promise. Null for plain JSON Schema. @param {any} schema @param {unknown} value */
function validate(schema, value) {
  if (schema?.["~standard"]) return schema["~standard"].validate(value);
  return typeof schema?.validate === "function" ? schema.validate(value) : null;
}

/** @param {any} schema @param {any} outcome Of `validate`. @returns {any[] | null} */
function issuesIn(schema, outcome) {
  if (!outcome) return null;
  if (schema["~standard"]) return outcome.issues ?? [];
  const { success, error } = outcome;
  return success ? [] : (error?.issues ?? error?.cause?.issues ?? [{ message: String(error?.message ?? error) }]);
}

/** @param {any} issue @returns {(string | number)[]} */
const pathOf = (issue) => Array.from(issue.path ?? [], (/** @type {any} */ step) => step?.key ?? step);

/** YAML has only text for a `Date`, so that becomes one where the schema asks for it. @param {unknown} value @param {any[] | null} issues */
function withDates(value, issues) {
  const holder = { value: structuredClone(value) };
  let hasDates = false;
  for (const issue of issues?.filter(({ expected }) => /^date$/i.test(expected)) ?? []) {
    const path = ["value", ...pathOf(issue)];
    const key = path.pop() ?? "";
    const parent = path.reduce((/** @type {any} */ found, step) => found?.[step], holder);
    if (!/^\d{4}-\d\d-\d\d/.test(parent?.[key])) continue;
    parent[key] = new Date(parent[key]);
    hasDates = true;
  }
  return hasDates ? holder.value : value;
}

/** @param {any} schema @param {unknown} given */
async function fit(schema, given) {
  const issues = issuesIn(schema, await validate(schema, given));
  const value = withDates(given, issues);
  return { value, issues: value === given ? issues : issuesIn(schema, await validate(schema, value)) };
}

/** For each value. Null where the studio has to ask the JSON Schema. @param {any} schema @param {unknown[]} values @returns {Promise<(Violation[] | null)[]>} */
export async function violationsOf(schema, values) {
  const fitted = await Promise.all(values.map((value) => fit(made(schema), value)));
  return fitted.map(({ issues }) => issues?.map((issue) => ({ path: pathOf(issue), message: issue.message })) ?? null);
}

/** @param {Run} run @param {string} name */
export const outputSchemaOf = (run, name) => noted(run).get(name)?.output;

/** A mock's result as the real body would give it. @param {Run} run @param {string} name @param {unknown} result */
export async function asReturned(run, name, result) {
  const schema = outputSchemaOf(run, name);
  return schema ? (await fit(made(schema), result)).value : result;
}

/** The same for a body that cannot wait, and so cannot ask a schema that is async. @param {Run} run @param {string} name @param {unknown} result */
export function asReturnedAtOnce(run, name, result) {
  const schema = made(outputSchemaOf(run, name));
  const outcome = validate(schema, result);
  if (typeof outcome?.then !== "function") return withDates(result, issuesIn(schema, outcome));
  outcome.then(undefined, () => {});
  return result;
}

/** @param {[string, ToolSchemas]} entry */
async function describe([name, { input, output }]) {
  const [inputSchema, outputSchema] = await Promise.all(
    [input, output].map((each) => jsonSchemaOf(each).catch(() => null)),
  );
  return { name, inputSchema, outputSchema, hasOutput: Boolean(output) };
}

/** The studio holds the fixture's mocks against them before the next model request. @param {Run} run @param {Record<string, ToolSchemas>} tools */
export function noteSchemas(run, tools) {
  const known = noted(run);
  const changed = Object.entries(tools).filter(
    ([name, { input, output }]) => known.get(name)?.input !== input || known.get(name)?.output !== output,
  );
  for (const [name, schemas] of changed) known.set(name, schemas);
  if (changed.length) run.tell(Promise.all(changed.map(describe)).then((described) => run.ask("schemas", described)));
}
