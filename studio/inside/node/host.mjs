// A process that runs the project's TypeScript and JavaScript. It outlasts saves, since it keeps only libraries.

import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import current from "./current.cjs";
import { useExport } from "./exports.mjs";
import { driverFor } from "./frameworks/index.mjs";
import { isolateRuns } from "./isolation.mjs";
import { listen, send } from "./link.mjs";
import { importNamed } from "./modules.mjs";
import { Misuse, Run } from "./run.mjs";
import { outputSchemaOf, violationsOf } from "./schemas.mjs";
import { routeModelRequests } from "./traffic.mjs";

const HERE = fileURLToPath(new URL(".", import.meta.url));
/** @type {Map<number, Run>} */
const runs = new Map();

/** What the studio asks of the project's code. @type {Record<string, (run: Run, ...args: any[]) => unknown>} */
const operations = {
  /** @param {Run} run @param {string} file @param {string} name */
  async start(run, file, name) {
    run.driver = await driverFor(run, await importNamed(run, file, name));
  },

  /** Null if the turn ends at a request for approval. @param {Run} run @param {import("./frameworks/index.mjs").Turn} turn */
  async turn(run, turn) {
    const output = await run.driver?.turn(turn);
    return output === null || typeof output === "string" ? output : (JSON.stringify(output) ?? "");
  },

  /** @param {Run} run @param {string} tool @param {unknown[]} values */
  violations: (run, tool, values) => violationsOf(outputSchemaOf(run, tool), values),

  useExport,
};

/** The innermost line of the project's own code. @param {any} error @returns {[string, number] | undefined} */
function placeOf(error) {
  for (const [file, line] of current.placesIn(String(error?.stack))) {
    const isOwn = isAbsolute(file) && !file.startsWith(HERE) && !file.includes("node_modules");
    if (isOwn && existsSync(file)) return [file, line];
  }
  return error?.cause && error.cause !== error ? placeOf(error.cause) : undefined;
}

/** @param {any} error */
function explain(error) {
  if (error instanceof Misuse) return { misuse: error.message };
  const name = error?.name === "Error" ? error.constructor.name : error?.name;
  const raised = error?.message ? `${name ?? "Error"}: ${error.message}` : String(error);
  return { raised: raised.slice(0, 2000), place: placeOf(error) };
}

/** @param {import("./link.mjs").Request} request */
async function carryOut({ run: id, operation, args }) {
  if (operation === "ping") return;
  if (operation === "begin") return void runs.set(id, new Run(id, args[0]));
  const run = runs.get(id);
  if (!run) return;
  if (operation === "end") {
    runs.delete(id);
    return run.end();
  }
  try {
    return await run.within(() => operations[operation](run, ...args));
  } finally {
    // The studio asks for those while it is being told of the schemas.
    if (operation !== "violations") await run.told;
  }
}

Error.stackTraceLimit = 50;
routeModelRequests();
isolateRuns((error) => {
  const run = current.runs.getStore();
  if (!run?.hasEnded) send("crash", { run: run?.id, ...explain(error) });
});
listen((request) =>
  carryOut(request)
    .then((value) => send("answer", { id: request.id, value }))
    .catch((error) => send("answer", { id: request.id, ...explain(error) })),
);
