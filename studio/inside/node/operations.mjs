// What the studio asks of the project's code.

import { useExport } from "./exports.mjs";
import { driverFor } from "./frameworks/index.mjs";
import { importNamed } from "./modules.mjs";
import { outputSchemaOf, violationsOf } from "./schemas.mjs";

/** @typedef {import("./run.mjs").Run} Run */

/** @type {Record<string, (run: Run, ...args: any[]) => unknown>} */
export const operations = {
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
